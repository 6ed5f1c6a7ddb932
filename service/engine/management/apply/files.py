"""Validate definition files, and collect the errors of all of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from service.common.errors import Problem, build_invalid_request_error, build_validation_error
from service.schemas.apply import DefinitionFile, FileError
from service.schemas.definition import APPLIED_FILE_CONTEXT, Definition
from service.schemas.fields import KEY_PATTERN


@dataclass(frozen=True)
class ParsedFile:
    """The file `name`, with its JSON `body` and the `definition` that was parsed from it."""

    name: str
    body: dict[str, Any]
    definition: Definition

    def build_error(self, problem: Problem, field: str | None = None) -> FileError:
        """Return `problem` as an error of this file, and of the path `field` if there is one."""
        return _build_file_error(self.name, self.definition.key, field, problem)


class ApplyError(Problem):
    """All `errors` of a request. It has the status and the code of the first."""

    def __init__(self, errors: Sequence[FileError]) -> None:
        lines = [
            f"{error.file}: {f'experiment {error.experiment!r}: ' if error.experiment else ''}"
            f"{error.detail}"
            for error in errors
        ]
        detail = "\n".join(["Nothing was applied.", *lines])
        super().__init__(errors[0].status, errors[0].code, detail)
        self.errors = errors

    def to_document(self) -> dict[str, Any]:
        """Return the problem document, with the extension member `errors`."""
        return super().to_document() | {"errors": [error.model_dump() for error in self.errors]}


def parse_files(files: Sequence[DefinitionFile]) -> tuple[list[ParsedFile], list[FileError]]:
    """Return the valid ones of `files`, and the errors of the others. A key may occur once."""
    files_by_key: dict[str, ParsedFile] = {}
    errors: list[FileError] = []
    for file in files:
        try:
            definition = Definition.model_validate(file.definition, context=APPLIED_FILE_CONTEXT)
        except ValidationError as error:
            errors += _convert_validation_error(file, error)
            continue
        parsed_file = ParsedFile(file.name, file.definition, definition)
        if (first_file := files_by_key.setdefault(definition.key, parsed_file)) is not parsed_file:
            detail = f"key: {first_file.name} has the same key; expected one file for each key."
            errors.append(parsed_file.build_error(build_invalid_request_error(detail), "key"))
    return list(files_by_key.values()), errors


def _convert_validation_error(file: DefinitionFile, error: ValidationError) -> list[FileError]:
    key = file.definition.get("key")
    valid_key = key if isinstance(key, str) and re.fullmatch(KEY_PATTERN, key) else None
    return [
        _build_file_error(
            file.name,
            valid_key,
            ".".join(map(str, field_error["loc"])) or None,
            build_validation_error([field_error], "definition"),
        )
        for field_error in error.errors()
    ]


def _build_file_error(name: str, key: str | None, field: str | None, problem: Problem) -> FileError:
    return FileError(
        file=name,
        experiment=key,
        field=field,
        status=problem.status,
        code=problem.code,
        detail=problem.detail,
    )
