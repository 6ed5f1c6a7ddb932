"""Path and query parameters that several routes share."""

from typing import Annotated

from fastapi import Path, Query

from service.common import limits
from service.schemas.fields import KEY_PATTERN

DEFAULT_PAGE_SIZE = 100

ExperimentKeyPath = Annotated[str, Path(pattern=KEY_PATTERN, examples=["checkout"])]
ResourceIdPath = Annotated[str, Path(pattern=KEY_PATTERN)]
PageSizeQuery = Annotated[int, Query(ge=1, le=limits.MAX_PAGE_ITEMS)]
AfterKeyQuery = Annotated[str | None, Query(pattern=KEY_PATTERN)]
AfterPositionQuery = Annotated[int, Query(ge=0, lt=2**31)]
