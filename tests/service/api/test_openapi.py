"""The server conforms to /openapi.json, and /docs renders it."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.client import ADMIN_KEY
from tests.support.programs import find_program
from tests.support.server import InProcessServer

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--dump-dom",
    "--virtual-time-budget=10000",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
SCHEMATHESIS_HOOKS_PATH = Path(__file__).with_name("schemathesis_hooks.py")
SCHEMATHESIS_CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]


def test_schema_examples_succeed_in_sequence(shared_api):
    schemas = shared_api.request_json("GET", "/openapi.json")["components"]["schemas"]

    def get_example(schema_name):
        return schemas[schema_name]["examples"][0]

    shared_api.request_json("POST", "/experiments", get_example("Definition"))
    choice = shared_api.request_json("POST", "/choose", get_example("Choose"))
    receipt = shared_api.request_json("POST", "/reward", get_example("Reward"))
    assert choice.keys() == get_example("Choice").keys()
    assert receipt == get_example("Receipt")


def test_docs_page_renders_without_external_hosts(shared_api, tmp_path):
    command = [
        find_program("chromium"),
        *CHROMIUM_FLAGS,
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        f"--user-data-dir={tmp_path}",
        str(shared_api.base_url.join("/docs")),
    ]
    html = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "Choose an arm" in html
    assert "Authorize" in html


def test_generated_requests_return_documented_responses(postgresql_url, sqlite_url, tmp_path):
    with InProcessServer(postgresql_url) as server, InProcessServer(sqlite_url) as mirror_server:
        for api in (server.api, mirror_server.api):
            api.create_experiment("checkout")
        result = run_schemathesis(server, mirror_server, tmp_path)
        assert result.returncode == 0, result.stdout
        # Experiments with generated keys show that the requests reached the mirror.
        experiments = mirror_server.api.request_json("GET", "/experiments")["experiments"]
        assert {experiment["key"] for experiment in experiments} - {"checkout"}


def run_schemathesis(server, mirror_server, working_directory):
    """Send each generated request to `server` and `mirror_server`, and check both responses."""
    checks = ",".join(SCHEMATHESIS_CHECKS)
    env = os.environ | {
        "SCHEMATHESIS_HOOKS": str(SCHEMATHESIS_HOOKS_PATH),
        "MIRROR_URL": mirror_server.address,
        "MIRROR_CHECKS": checks,
    }
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.address}/openapi.json",
        f"--header=X-API-Key: {ADMIN_KEY}",
        f"--checks={checks},mirror_conformance",
        "--exclude-path=/simulations",  # A valid study can run for minutes; it has its own tests.
        "--exclude-operation-id=add_webhook",  # Generated host names must never be resolved.
        "--phases=examples,fuzzing",
        "--max-examples=10",
        "--seed=1",
        "--generation-database=none",
        "--suppress-health-check=all",
    ]
    return subprocess.run(
        command, cwd=working_directory, env=env, capture_output=True, text=True, timeout=240
    )
