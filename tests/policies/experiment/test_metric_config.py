"""The configuration of metrics and guardrails: defaults, dumps and invalid combinations."""

import pytest
from pydantic import ValidationError

from policies.experiment.options import Options
from tests.support.policy_helpers import build_design

CHECKOUT = {
    "policy": "track_and_stop",
    "reward": {"type": "bernoulli", "event": "purchase"},
    "metrics": {
        "revenue": {
            "type": "bounded",
            "low": 0,
            "high": 300,
            "aggregate": "sum",
            "event": "purchase",
            "unit_label": "EUR",
        },
        "errors": {
            "goal": "minimize",
            "default": 0,
            "event": "error",
            "window_seconds": 600,
            "guardrail": {"margin": 0.002},
        },
        "pages": {"type": "poisson", "guardrail": {"relative_margin": 0.1, "action": "warn"}},
    },
}
GUARDED = {"metrics": {"m": {"guardrail": {}}}}
TRIAL = {"trial": {"max_participants": 100}}


def dump_resolved_options(fields):
    options = Options.model_validate(fields)
    options.resolve_defaults(["a", "b"])
    return options.model_dump(mode="json")


def test_dump_loads_to_the_same_design():
    dump = dump_resolved_options(CHECKOUT)
    assert dump_resolved_options(dump) == dump
    original, loaded = build_design(2, **CHECKOUT), build_design(2, **dump)
    assert [metric.name for metric in loaded.metrics] == ["revenue", "errors", "pages"]
    assert [metric.is_tested for metric in loaded.metrics] == [False, True, True]
    for first, second in zip(original.metrics, loaded.metrics, strict=True):
        assert first.evidence_layout == second.evidence_layout
        assert first.reward.model_dump() == second.reward.model_dump()


@pytest.mark.parametrize("fields", [{}, {"metrics": {}}, {"metrics": None}, TRIAL])
def test_unused_fields_are_not_dumped(fields):
    dump = dump_resolved_options(fields)
    assert "metrics" not in dump
    assert not {"event", "unit_label"} & dump["reward"].keys()


@pytest.mark.parametrize(
    ("reward", "metric", "expected"),
    [
        ({"window_seconds": 1_000}, {}, (1_000, 100)),
        ({"window_seconds": 1_000}, {"window_seconds": 50}, (50, 5)),
        ({"window_seconds": 1_000}, {"window_seconds": 5_000}, (5_000, 100)),
        ({"grace_seconds": 30_000}, {"window_seconds": 50}, (50, 30_000)),
        ({"grace_seconds": 30_000}, {"grace_seconds": 0}, (86_400, 0)),
    ],
)
def test_window_and_grace_default_to_the_rewards(reward, metric, expected):
    family = build_design(2, reward=reward, metrics={"m": metric}).metrics[0].reward
    assert (family.window_seconds, family.grace_seconds) == expected


@pytest.mark.parametrize(
    "metric",
    [
        {"goal": "minimize"},
        {"default": 2},
        {"aggregate": "sum"},
        {"event": ""},
        {"event": "a\nb"},
        {"unit_label": "x" * 257},
        {"type": "bounded", "low": 0, "high": 5, "default": 6},
        {"guardrail": {"margin": 0, "relative_margin": 0.1}},
        {"guardrail": {"margin": -0.1}},
        {"guardrail": {"margin": 1}},
        {"guardrail": {"relative_margin": 5}},
    ],
)
def test_error_in_a_metric_names_the_metric(metric):
    with pytest.raises(ValidationError) as raised:
        Options.model_validate({"metrics": {"m": metric}})
    (error,) = raised.value.errors()
    assert error["loc"][:2] == ("metrics", "m")
    assert "reward." not in error["msg"]


@pytest.mark.parametrize(
    ("fields", "field_name"),
    [
        (TRIAL | {"metrics": {"m": {}}}, "metrics"),
        (TRIAL | {"reward": {"event": "visit"}}, "reward.event"),
        ({"reward": {"guardrail": {}}}, "reward.bernoulli.guardrail"),
        ({"metrics": {"m": {"window_seconds": None}}}, "metrics.m.window_seconds"),
        ({"metrics": {"two words": {}}}, "metrics.two words"),
        ({"metrics": {f"m{index}": {} for index in range(21)}}, "metrics"),
        (GUARDED | {"features": {"age": "number"}}, "metrics.m.guardrail"),
        (GUARDED | {"policy": {"type": "kl_ucb", "min_share": 0}}, "metrics.m.guardrail"),
        (GUARDED | {"policy": {"type": "track_and_stop", "tracking": "direct"}}, "m.guardrail"),
    ],
)
def test_unsupported_combination_is_rejected(fields, field_name):
    with pytest.raises(ValueError, match=field_name):
        build_design(2, **fields)


def test_metrics_times_arms_is_limited():
    metrics = {f"m{index}": "poisson" for index in range(20)}
    assert len(build_design(200, metrics=metrics).metrics) == 20
    with pytest.raises(ValueError, match="metrics"):
        build_design(201, metrics=metrics)


def test_only_a_guardrail_gives_an_index_policy_a_min_share():
    assert build_design(2, policy="kl_ucb", **GUARDED).policy.min_share == 0.125
    (metric,) = build_design(2, policy="kl_ucb", metrics={"m": {}}).metrics
    assert metric.evidence_layout == {"counts": (2, 2)}
