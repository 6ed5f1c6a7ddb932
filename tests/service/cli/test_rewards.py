"""`armwise rewards import`."""

import itertools

import pytest

from tests.support.process import invoke_cli
from tests.support.shop import get_outcomes

EXPERIMENT_KEYS = (f"import-{index}" for index in itertools.count())


@pytest.fixture
def import_csv(shared_api, tmp_path):
    """A function that imports CSV content into a new experiment with units 007, größe and c.

    It returns the command's result and the experiment's reward sum.
    """
    key = next(EXPERIMENT_KEYS)
    shared_api.create_experiment(key, reward="gaussian")
    for unit in ("007", "größe", "c"):
        shared_api.choose_arm(unit, key)

    def run_import(content, *flags):
        path = tmp_path / "rewards.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        result = invoke_cli(shared_api, "rewards", "import", path, "--experiment", key, *flags)
        return result, sum(arm["reward_sum"] for arm in shared_api.get_status(key)["arms"])

    return run_import


@pytest.mark.parametrize(
    "content",
    [
        "unit,value\n007,1.5\ngröße,1200\n",
        "Sales, by value\n# exported today\nunit;value\n007;1,5\ngröße;1200\n",
        "\ufeffUnit;Value\r\n007;1,5\r\n;\r\n\r\ngröße;1.200",
        'sep=,\n"UNIT","VALUE","note"\n"007","1,5","two\nlines"\n"größe","1 200",\n',
        "\n value \t unit \r1.5\t007\r1,200\tgröße\r",
        "Unit, Value, Occurred At,\n007, 1.5, 2027-01-01 10:00:00 UTC,\ngröße, 1.2E+03,,\n",
    ],
)
def test_import_is_idempotent_and_independent_of_csv_dialect(import_csv, content):
    result, reward_sum = import_csv(content)
    assert (result.exit_code, reward_sum) == (0, 1201.5), result.stderr
    result, reward_sum = import_csv(content)
    assert result.stdout.startswith("0 recorded, 2 duplicate")
    assert reward_sum == 1201.5


@pytest.mark.parametrize(
    ("row", "expected_term"),
    [
        ("007;1.200;", "--decimal"),
        ("007;$5;", "'$5'"),
        ("007;;", "value"),
        ("007;1;;5", "header"),
        ("1,23457E+11;1;", "1,23457E+11"),
        ("007;1;2027-01-01 11:00", "--timezone"),
        ("007;1;01/02/2027 11:00", "--time-format"),
        ("c;3;", "already"),
    ],
)
def test_invalid_row_is_reported_by_line_and_others_are_imported(import_csv, row, expected_term):
    result, reward_sum = import_csv(f"unit;value;occurred_at\nc;2;\n\n{row}\n")
    assert (result.exit_code, reward_sum) == (1, 2)
    assert result.stderr.startswith("Line 4: ")
    assert expected_term in result.stderr


@pytest.mark.parametrize("content", ["unit;value\nc;1,250\n007;.\n", 'unit,value\nc,"1,250"\n'])
def test_ambiguous_separator_requires_decimal_flag(import_csv, content):
    result, reward_sum = import_csv(content)
    assert reward_sum == 0
    assert "--decimal" in result.stderr


def test_decimal_and_timezone_flags_resolve_ambiguous_values(import_csv):
    content = "unit;value;occurred_at\n007;1.200;2027-01-01 11:00\n"
    _, reward_sum = import_csv(content, "--decimal", ",", "--timezone", "Europe/Berlin")
    assert reward_sum == 1_200


def test_non_iso_timestamp_requires_time_format_flag(import_csv):
    content = "unit;value;occurred_at\n007;5;01.01.2027 11:00\n"
    result, _ = import_csv(content)
    assert "--time-format" in result.stderr
    flags = ("--time-format", "%d.%m.%Y %H:%M", "--timezone", "Europe/Berlin")
    _, reward_sum = import_csv(content, *flags)
    assert reward_sum == 5


@pytest.mark.parametrize(
    ("content", "expected_term"),
    [
        ("unit,value\nc,1\ngröße,1\n".encode("cp1252"), "UTF-8"),
        ("unit,value\nc,1\n".encode("utf-16"), "UTF-8"),
        ("c,1\n", "decision_id"),
        ("unit,value,Value\nc,1,2\n", "value"),
        ('unit,value\nc,1\n"007,1\n', "line 3"),
        ("\n", "empty"),
    ],
)
def test_malformed_file_imports_no_rows(import_csv, content, expected_term):
    result, reward_sum = import_csv(content)
    assert (result.exit_code, reward_sum) == (1, 0)
    assert expected_term in result.stderr


def test_metric_column_overrides_metric_flag(shared_api, tmp_path):
    metrics = {"seconds": {"type": "gaussian"}, "clicks": {"type": "gaussian"}}
    shared_api.create_experiment(reward="gaussian", metrics=metrics)
    shared_api.choose_arm("u")
    path = tmp_path / "rewards.csv"
    path.write_text("unit,value,Metric\nu,2,\nu,3,seconds\nu,4,absent\n")
    for flags in ((), ("--metric", "clicks")):
        result = invoke_cli(shared_api, "rewards", "import", path, "--experiment", "e", *flags)
        assert (result.exit_code, result.stderr[:16]) == (1, "Line 4: refused:")
    assert [get_outcomes(shared_api, name) for name in (None, *metrics)] == [[2], [3], [2]]
