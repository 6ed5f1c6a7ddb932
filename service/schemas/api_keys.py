"""Roles, and the request and response bodies of API key management."""

from datetime import datetime

from pydantic import BaseModel, Field

from service.common import limits
from service.schemas.enums import InlineEnum
from service.schemas.fields import Key, Name
from service.schemas.management import Explained


class Role(InlineEnum):
    """The permission level of an API key. `UNBLINDED` and `DISPENSER` exist only for trials."""

    ADMIN = "admin"
    SERVE = "serve"
    READ = "read"
    UNBLINDED = "unblinded"
    DISPENSER = "dispenser"


class NewKey(Explained):
    """An API key to create."""

    name: Name = Field(description="The actor name that the audit log records for this key.")
    role: Role
    experiments: list[Key] | None = Field(
        None,
        min_length=1,
        max_length=limits.MAX_PAGE_ITEMS,
        description="Restrict the key to these experiments.",
    )


class KeyDocument(BaseModel):
    """An API key, without its secret."""

    id: str
    name: str
    role: Role
    experiments: list[str] | None
    created_at: datetime


class MadeKey(KeyDocument):
    """A newly created API key, with its secret."""

    key: str = Field(description="The secret. It is returned only once.")


class Keys(BaseModel):
    """API keys, ordered by name."""

    keys: list[KeyDocument]
