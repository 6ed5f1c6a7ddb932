"""Add the fast-path routes, security schemes and error responses to FastAPI's OpenAPI document."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

from service.api.errors import PROBLEM_MEDIA_TYPE
from service.api.fast_path import FAST_PATH_ROUTES, FastPathRoute
from service.common import limits
from service.schemas.transport import ProblemDocument

SCHEMA_REFERENCE_PREFIX = "#/components/schemas/"
EXAMPLES_BY_SCHEMA_NAME: dict[str, dict[str, Any]] = {
    "Choice": {
        "decision_id": "AAAAAQAAAAAAAAABAAZGyVxkEFfMwO1oXJ0W3jD5mF8BrtZk",
        "arm": "green",
        "payload": {"color": "#0a0"},
        "probability": 0.5,
        "reason": "assigned",
        "status": "running",
    },
    "Receipt": {"outcome": "recorded", "status": "running"},
}

CONDITIONAL_DEFAULTS = {
    "window_seconds": "86400 outside a trial",
    "grace_seconds": "a tenth of `window_seconds`",
    "min_share": "depends on `stopping`",
    "clip": "true; false in a trial",
}
"""By property name: fields whose declared default is replaced, depending on other fields."""
UNTAGGED_SCHEMAS = {SCHEMA_REFERENCE_PREFIX + name for name in ("Bernoulli", "BernoulliMetric")}
"""Union members that the server selects when the discriminator is omitted."""


def complete_openapi_document(document: dict[str, Any]) -> dict[str, Any]:
    """Add to `document`, in place, what FastAPI cannot derive from its routes, and return it."""
    fast_paths = {
        path: {"post": _build_operation(path, route)} for path, route in FAST_PATH_ROUTES.items()
    }
    document["paths"] = fast_paths | document["paths"]
    _complete_schemas(document["components"]["schemas"])
    _add_error_responses(document["paths"])
    document["components"]["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    }
    document["security"] = [{"bearer": []}, {"header": []}]
    return document


def _complete_schemas(schemas: dict[str, Any]) -> None:
    models: list[type] = [ProblemDocument]
    for route in FAST_PATH_ROUTES.values():
        models += route.request_model, route.response_model
    for model in models:
        adapter = TypeAdapter[Any](model)
        schema = adapter.json_schema(ref_template=SCHEMA_REFERENCE_PREFIX + "{model}")
        schemas.update(schema.pop("$defs", {}))
        schemas[model.__name__] = schema
    for name, example in EXAMPLES_BY_SCHEMA_NAME.items():
        schemas[name]["examples"] = [example]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    for union in list(_find_discriminated_unions(schemas)):
        _require_discriminator(union, schemas)
    for schema in schemas.values():
        _move_defaults_to_descriptions(schema)


def _add_error_responses(paths: dict[str, Any]) -> None:
    """Replace FastAPI's 422 response with the error format that each path returns."""
    problem_response = {
        "description": "A problem document: `code` is stable, and `detail` describes the error.",
        "content": {PROBLEM_MEDIA_TYPE: {"schema": _build_reference("ProblemDocument")}},
    }
    ofrep_response = {
        "description": "`errorCode` and `errorDetails`.",
        "content": {"application/json": {}},
    }
    for path, operations in paths.items():
        error_response = ofrep_response if path.startswith("/ofrep/") else problem_response
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"].update({"4XX": error_response, "503": error_response})


def _find_discriminated_unions(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        if "discriminator" in node and "oneOf" in node:
            yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _find_discriminated_unions(child)


def _require_discriminator(union: dict[str, Any], schemas: dict[str, Any]) -> None:
    """Pydantic lists a discriminator that has a default as optional, but requires it as input."""
    name = union["discriminator"]["propertyName"]
    references = {member["$ref"] for member in union["oneOf"]}
    for reference in references - UNTAGGED_SCHEMAS:
        member = schemas[reference.removeprefix(SCHEMA_REFERENCE_PREFIX)]
        member["properties"][name].pop("default", None)
        member["required"] = list(dict.fromkeys([name, *member.get("required", [])]))
    if references & UNTAGGED_SCHEMAS:
        # With this keyword, generators require the property in every member.
        del union["discriminator"]


def _move_defaults_to_descriptions(schema: dict[str, Any]) -> None:
    """Generated clients send a property's `default`, or make the property required.

    The server distinguishes an omitted field from an explicit one, so no property has the keyword.
    """
    for name, field in schema.get("properties", {}).items():
        default, description = field.pop("default", None), field.get("description", "")
        if default is not None and "Default:" not in description:
            default_text = CONDITIONAL_DEFAULTS.get(name, f"`{json.dumps(default)}`")
            field["description"] = f"{description} Default: {default_text}.".lstrip()


def _build_operation(path: str, route: FastPathRoute) -> dict[str, Any]:
    request_schema = _build_reference(route.request_model.__name__)
    response_schema = _build_reference(route.response_model.__name__)
    description = "The result, returned after the write is committed."
    if route.is_batch:
        error_schema = _build_object_schema("error", _build_reference("ProblemDocument"))
        request_schema = _build_object_schema(
            "requests",
            {"type": "array", "items": request_schema, "maxItems": limits.MAX_BATCH_ITEMS},
        )
        response_schema = _build_object_schema(
            "results", {"type": "array", "items": {"anyOf": [response_schema, error_schema]}}
        )
        description = "The results, in the order of the requests."
    return {
        "tags": ["Serving"],
        "summary": route.summary,
        "operationId": path.strip("/").replace("/", "_"),
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": request_schema}},
        },
        "responses": {
            "200": {
                "description": description,
                "content": {"application/json": {"schema": response_schema}},
            }
        },
    }


def _build_reference(schema_name: str) -> dict[str, Any]:
    return {"$ref": SCHEMA_REFERENCE_PREFIX + schema_name}


def _build_object_schema(field_name: str, field_schema: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {field_name: field_schema},
        "required": [field_name],
        "additionalProperties": False,
    }
