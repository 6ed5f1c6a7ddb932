"""Generated clients and scripts depend on released names. Additions are allowed."""

import json

import pytest

from tests.support.releases.public_names import (
    SNAPSHOT_DIRECTORY,
    list_cli_flags,
    list_operation_ids,
)


@pytest.fixture(params=sorted(SNAPSHOT_DIRECTORY.iterdir()), ids=lambda path: path.stem)
def snapshot(request):
    return json.loads(request.param.read_text())


@pytest.fixture(scope="module")
def document(shared_api):
    return shared_api.request_json("GET", "/openapi.json")


def test_released_operation_ids_are_unchanged(snapshot, document):
    operation_ids, expected = list_operation_ids(document), snapshot["operation_ids"]
    assert {route: operation_ids.get(route) for route in expected} == expected


def test_released_schema_names_are_present(snapshot, document):
    assert set(snapshot["schema_names"]) - document["components"]["schemas"].keys() == set()


def test_released_commands_and_flags_are_present(snapshot):
    flags = list_cli_flags()
    for command, expected_flags in snapshot["cli_flags"].items():
        assert set(expected_flags) - set(flags[command]) == set(), command


def test_every_route_sets_its_operation_id(document):
    for route, operation_id in list_operation_ids(document).items():
        # FastAPI's fallback is the function name, the path and the method.
        assert not operation_id.endswith(f"_{route.split()[0].lower()}"), route
