"""Rules of the architecture that the import contracts cannot express."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TRIAL_ATTRIBUTES = {"trial", "trial_procedure"}


@pytest.mark.parametrize("package", ["domain", "engine", "queries", "runtime", "monitoring"])
def test_core_package_reads_no_trial_attribute(package):
    paths = list((ROOT / "service" / package).rglob("*.py"))
    accesses = [
        f"{path.name}:{node.lineno}"
        for path in paths
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in TRIAL_ATTRIBUTES
    ]
    assert paths
    assert accesses == []
