"""Requests to POST /apply, and assertions on their responses."""

from tests.support.client import assert_problem


def build_definition(key="e", arms=("a", "b"), **fields):
    return {"key": key, "arms": list(arms)} | fields


def post_definitions(api, *definitions, **options):
    """Return the HTTP response. The files are named 0.json, 1.json and so on."""
    files = [
        {"name": f"{index}.json", "definition": definition}
        for index, definition in enumerate(definitions)
    ]
    return api.post("/apply", json={"files": files} | options)


def apply_definitions(api, *definitions, **options):
    """Assert success, and return the report of each file."""
    response = post_definitions(api, *definitions, **options)
    assert response.status_code == 200, response.text
    return response.json()["files"]


def list_actions(reports):
    return [report["action"] for report in reports]


def list_error_fields(response, status=409, code="immutable_field"):
    """Assert that `response` has `status` and `code`, and return the field of each error."""
    assert_problem(response, status, code)
    return [error["field"] for error in response.json()["errors"]]
