"""`armwise demo`. test_serve.py covers the demo against a service that is already running."""

from tests.support.process import run_cli_subprocess


def test_demo_starts_a_service_if_none_is_running(tmp_path):
    result = run_cli_subprocess("demo", "--seed", 4, data_dir=tmp_path)
    assert "Winner: green" in result.stdout, result.stderr
