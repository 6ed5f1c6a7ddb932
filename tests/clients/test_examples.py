"""The code blocks of the README and the integration guide run unmodified."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.client import ADMIN_KEY
from tests.support.programs import build_environment, find_program

PROJECT_ROOT = Path(__file__).parents[2]
DOCUMENT_PATHS = ("README.md", "docs/integrating.md")
CODE_BLOCK_PATTERN = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)


def test_documented_examples_succeed(shared_api):
    code_blocks = [
        (language, code)
        for path in DOCUMENT_PATHS
        for language, code in CODE_BLOCK_PATTERN.findall((PROJECT_ROOT / path).read_text())
        if "make run" not in code
    ]
    interpreters = {
        "sh": [find_program("bash"), "-ec"],
        "python": [sys.executable, "-c"],
        "js": [find_program("node"), "--input-type=module", "-e"],
    }
    env = build_environment(url=str(shared_api.base_url).rstrip("/"), key=ADMIN_KEY)
    env |= {"PYTHONPATH": str(PROJECT_ROOT / "clients/python"), "no_proxy": "127.0.0.1"}
    for language, code in code_blocks:
        result = subprocess.run(
            [*interpreters[language], code], env=env, capture_output=True, text=True, timeout=60
        )
        assert result.returncode == 0, result.stderr
    totals = shared_api.get_totals("checkout")
    assert (len(code_blocks), totals["decisions"], totals["rewards"]) == (6, 5, 4)
