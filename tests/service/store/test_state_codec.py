"""The state's JSON keys are a stored format, whatever its fields are called."""

import json

import pytest

from service.domain.state import ExperimentState
from service.schemas.enums import ArmState, ResultReason
from service.store.state_codec import decode_state, encode_state

SUMS = {"rewards": [3, 4], "total": [1.0, 2.0], "squares": [0.5, 1.5]}
SKIPPED_DECISION = {"seq": 2, "arm": 1, "plan": 1, "decided_at": 5}
RESULT = {
    "reason": "best_arm",
    "winner": "b",
    "samples": 7,
    "stopped_at": "2027-01-01T10:00:00+00:00",
    "delta": 0.05,
    "guarantee": "exact",
    "statement": "b is the best arm.",
    "started_at": "2027-01-01T09:00:00+00:00",
}
ANALYSIS = {
    "outcomes": 7,
    "finding": "superiority",
    "winner": "b",
    "arms": [
        {
            "name": "b",
            "active": True,
            "outcomes": 4,
            "mean": 0.5,
            "probability_better": 0.99,
            "difference": {"estimate": 0.2, "low": 0.1, "high": 0.3},
        }
    ],
}
STORED_STATE = {
    "arms": ["eliminated", "active"],
    "counts": SUMS
    | {
        "decisions": [5, 6],
        "expired": [1, 0],
        "waiting": [0, 1],
        "expected": [5.5, 5.5],
        "refused": [0, 1],
    },
    "clock": 100,
    "summed": True,
    "status": "stopped",
    "seq": 11,
    "late": 12,
    "overdue": 13,
    "unmatched": 14,
    "voided": 15,
    "defaults_sent": 16,
    "clipped": 17,
    "conflicts": 18,
    "revised": 19,
    "reporting": {
        "lag_counts": {"3": 1},
        "grace": 20,
        "replaces_defaults": True,
        "last_reported_seq": 9,
        "reported_through": 21,
        "provisional_through": 22,
    },
    "repeated_unit": [1, 23],
    "clock_rollback": [24, 25],
    "audits": 26,
    "revision": 27,
    "amended": True,
    "keeps_period_sums": True,
    "omits_retired_pairs": True,
    "diary": {
        "oldest": 1,
        "times": [[1, 2]],
        "count": [[5.0, 6.0]],
        "excess": [[1.0, 2.0]],
        "delays": [0, 3],
        "arm_delays": {"1": [0, 2]},
        "eligible_sets": [{"arms": [0, 1], "count": [{"0": 1.0}], "excess": [{"0": 0.5}]}],
    },
    "origins": {"age": 30.0},
    "feature_samples": {"age": [30.0, 31.0]},
    "outliers": {
        "sample": [[1, 0.5]],
        "bounds": [0.5, 0.1, 2.0],
        "replacements": [[3, 99.0, 1.0]],
        "sums": SUMS,
    },
    "heard": 28,
    "plan": {"id": 10, "sure_arm": 1, "until_seq": 29, "until_heard": 30},
    "cursor": 8,
    "holes": [SKIPPED_DECISION],
    "settled": 31,
    "extra_scopes": ["settled", "with_uncounted"],
    "due_at": 32,
    "result": RESULT,
    "stop_cursor": 7,
    "stop_holes": [SKIPPED_DECISION | {"seq": 3}],
    "unsupported": True,
    "status_before_stop": "running",
    "withdrawn_result": RESULT | {"winner": "a"},
    "repairing_until": 33,
    "serve": 1,
    "trial": {
        "commitment": "aa",
        "head": "bb",
        "records": 34,
        "missing": 35,
        "withdrawn": [4],
        "looks_passed": 2,
        "blocks": {"north": [1.0, 0.0]},
        "allocation": [0.4, 0.6],
        "analyses": [ANALYSIS],
        "final": ANALYSIS | {"finding": None},
    },
    "watch_at": 36,
    "watched": 37,
    "warnings": ["tie"],
    "warned_at": {"tie": 38},
    "alias_conflicts": 39,
    "paused_blocked_arms": [1],
    "excluded_arms": [0],
    "contradicted": True,
    "holdback_after_seq": 43,
    "holdback_through_seq": 44,
    "rollout": {
        "layer_slots": [0, 10],
        "shares_slots": True,
        "earlier_slots": [0, 5],
        "earlier_slots_expire_at": 45,
        "first_seq": 2,
        "started_at": 46,
        "closes_at": 47,
        "status_before_close": "paused",
        "span_end_at_stop": 51,
        "awaits_settlement": True,
        "due_at": 48,
        "added_at": {"1": 49},
        "week_count": 1,
        "favoured_arms": [1],
        "holdback": {
            "arm": 1,
            "is_active": False,
            "decision_count": 50,
            "is_arm_worse": True,
        },
    },
}
"""Every key, each with a value other than its default."""
METRIC_KEYS = {
    "settlement": (
        *("cursor", "holes", "due_at", "stop_cursor", "stop_holes"),
        *("holdback_after_seq", "holdback_through_seq"),
    ),
    "traffic": (
        *("late", "overdue", "unmatched", "defaults_sent", "clipped", "conflicts", "revised"),
        *("repeated_unit", "alias_conflicts"),
    ),
}
"""The keys that are top-level for the reward, and nested for a named metric."""
STORED_STATE["metrics"] = [
    {part: {key: STORED_STATE[key] for key in keys} for part, keys in METRIC_KEYS.items()}
    | {
        "reporting": STORED_STATE["reporting"],
        "counted_seq": 40,
        "evidence_terms": [0.25, 2.0],
        "terms_expire_at": [41, 42],
        "guardrail_states": {"0": "passed", "1": "breached"},
    }
]


def test_round_trip_preserves_every_stored_key_and_value():
    state = decode_state(json.dumps(STORED_STATE))
    assert json.loads(encode_state(state)) == STORED_STATE


def test_flat_keys_are_decoded_into_typed_parts():
    state = decode_state(json.dumps(STORED_STATE))
    assert state.arms[0] is ArmState.ELIMINATED
    assert state.stopping.result.reason is ResultReason.BEST_ARM
    assert state.settlement.skipped[0].plan_id == 1
    assert state.allocation.observed_outcome_count == 28
    assert state.trial.final_analysis.arms[0].difference.high == 0.3


def test_absent_optional_keys_take_their_defaults():
    expected = ExperimentState.create_initial(2, 0, sums_rewards=False)
    stored_state = json.loads(encode_state(expected))
    required_fields = {key: stored_state[key] for key in ("arms", "counts", "clock", "summed")}
    assert decode_state(json.dumps(required_fields)) == expected


def test_unknown_key_is_rejected():
    with pytest.raises(ValueError, match="new_field"):
        decode_state(json.dumps(STORED_STATE | {"new_field": 1}))
