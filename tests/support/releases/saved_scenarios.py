"""The experiments, trials and keys that `save_databases` stores, one function per scenario."""

import json
import tempfile
from pathlib import Path

from service.engine.repository import load_experiment
from tests.support.client import make_bernoulli_sampler
from tests.support.policy_helpers import POLICIES
from tests.support.process import invoke_cli
from tests.support.trial import TrialDriver

SHORT_WINDOW = {"window_seconds": 60}
PAST_GRACE_SECONDS = 120
"""Longer than `SHORT_WINDOW` and its default grace."""


def enrol_units(api, key, indices, build_fields=lambda _index: {}):
    requests = [{"experiment": key, "unit": f"p{index}"} | build_fields(index) for index in indices]
    return api.post_batch("/choose/batch", requests)


def run_traffic(api, key, sample_outcome, unit_count=120, build_fields=lambda _index: {}):
    """Enrol and reward units in batches of 20, so that the experiment has several plans."""
    for start in range(0, unit_count, 20):
        choices = enrol_units(api, key, range(start, start + 20), build_fields)
        api.send_rewards(choices, sample_outcome)


def load_state(server, key):
    with server.database.begin_read() as (connection, _):
        return load_experiment(connection, key).state


def add_policies(api, rng):
    sample_outcome = make_bernoulli_sampler(rng, a=0.3, b=0.4, c=0.35)
    for key, policy in POLICIES.items():
        api.create_experiment(key, "abc", policy=policy)
        run_traffic(api, key, sample_outcome)
    for key in ("linear_thompson", "linear_bayes_ucb"):
        api.create_experiment(
            key, "abc", policy=key, features={"age": "number", "plan": ["free", "paid"]}
        )
        run_traffic(
            api,
            key,
            sample_outcome,
            build_fields=lambda index: {
                "context": {"age": index % 50, "plan": rng.choice(["free", None])}
            },
        )
    api.create_experiment("half_life", "abc", policy={"type": "thompson", "half_life": 100})
    run_traffic(api, "half_life", sample_outcome, 300)
    api.create_experiment("kl_ucb_stopping", "abc", policy="kl_ucb", stopping={})
    run_traffic(api, "kl_ucb_stopping", sample_outcome)


def add_eligible_sets(api, rng):
    eligible_sets = [["b"], ["a", "c"], ["b", "c"], None]
    for key, policy in {"eligible": "thompson", "eligible_betting": "track_and_stop"}.items():
        api.create_experiment(key, "abc", policy=policy)
        sample_outcome = make_bernoulli_sampler(rng, a=0.3, b=0.4, c=0.35)
        run_traffic(
            api, key, sample_outcome, 160, lambda index: {"eligible": eligible_sets[index % 4]}
        )


def add_unusual_rewards(api, rng):
    api.create_experiment(
        "bounded", policy="uniform", reward={"type": "bounded", "low": 0, "high": 100}
    )
    run_traffic(api, "bounded", lambda _arm: rng.choice([0, rng.randint(1, 100)]))

    def sample_outcome(arm):
        return round(rng.gauss({"a": 10, "b": 11}[arm], 2), 2)

    api.create_experiment("outlier", policy="thompson", reward="gaussian")
    is_outlier_pending = True
    for start in range(0, 400, 20):
        choices = enrol_units(api, "outlier", range(start, start + 20))
        worse_choices = [choice for choice in choices if choice["arm"] == "a"]
        if is_outlier_pending and start >= 20 and worse_choices:
            choices.remove(worse_choices[0])
            is_outlier_pending = api.send_reward(worse_choices[0], 1e6) != "recorded"
        api.send_rewards(choices, sample_outcome)
    assert not is_outlier_pending


def add_skipped_decisions(server, rng):
    """Return, by experiment key, the early choices that have no reward and are still open."""
    api, skipped_choices = server.api, {}
    samplers = {
        "bernoulli": make_bernoulli_sampler(rng, a=0.3, b=0.35),
        "gaussian": lambda _arm: round(rng.gauss(1, 2), 2),
    }
    for family, sample_outcome in samplers.items():
        key = f"skipped_{family}"
        api.create_experiment(
            key, policy="track_and_stop" if family == "bernoulli" else "thompson", reward=family
        )
        choices = enrol_units(api, key, range(160))
        skipped_choices[key] = [choices.pop(index) for index in (30, 12, 3)]
        api.send_rewards(choices, sample_outcome)
        # The cursor skips only bounded rewards; for others it waits at the first open decision.
        expected_count = 3 if family == "bernoulli" else 0
        assert len(load_state(server, key).settlement.skipped) == expected_count
    return skipped_choices


def add_closed_windows(server, rng):
    """Experiments in which decisions expired: missing, reported late, and after a stop."""
    api = server.api
    api.create_experiment("missing", policy="uniform", reward=SHORT_WINDOW | {"default": None})
    api.send_rewards(
        enrol_units(api, "missing", range(90))[::3], make_bernoulli_sampler(rng, a=0.3, b=0.4)
    )

    api.create_experiment("overdue", policy="uniform", reward=SHORT_WINDOW)
    choices, occurred_at = enrol_units(api, "overdue", range(120)), server.format_time(30)
    api.send_rewards(choices[:10], 1)

    api.create_experiment("stopped", policy="uniform", reward=SHORT_WINDOW)
    stopped_choices = enrol_units(api, "stopped", range(300))
    api.send_rewards(stopped_choices[:200], make_bernoulli_sampler(rng, a=0.1, b=0.9))
    assert api.get_status("stopped")["result"]["winner"] == "b"
    api.send_rewards(stopped_choices[200::2], make_bernoulli_sampler(rng, a=0.1, b=0.9))

    server.advance_clock(PAST_GRACE_SECONDS)
    for choice in choices[10::4]:
        assert api.send_reward(choice, 1, occurred_at=occurred_at) == "recorded"
    state = load_state(server, "stopped")
    assert state.settlement.cursor_at_stop < state.settlement.cursor == 300
    assert api.get_totals("missing")["pending"] == 0


def calibrate_design(api, draft, *flags):
    """Return the creation body that `armwise simulate --calibrate` writes."""
    with tempfile.TemporaryDirectory() as directory:
        draft_path, output_path = Path(directory, "draft.json"), Path(directory, "output.json")
        draft_path.write_text(json.dumps(draft))
        result = invoke_cli(
            api, "simulate", draft_path, "--runs", 200, "--calibrate", output_path, *flags
        )
        assert result.exit_code == 0, result.output
        return json.loads(output_path.read_text())


def add_trials(api, rng):
    """Return the trials by key. All but `calibrated_running` are finished."""
    arms, sample_outcome = ["placebo", "drug"], make_bernoulli_sampler(rng, placebo=0.3, drug=0.7)
    draft = {"key": "draft", "arms": arms, "trial": {"max_participants": 60}}
    body = calibrate_design(api, draft, "--means", ".3,.7")
    options = {name: body[name] for name in body.keys() - {"key", "trial"}}
    running_trial = TrialDriver(api, "calibrated_running", design=body["trial"], **options)
    running_trial.enrol_participants(24)
    running_trial.report_outcomes(make_bernoulli_sampler(rng, placebo=0.5, drug=0.5), 16)
    assert running_trial.get_unblinded_status()["status"] == "running"
    finished_trial = TrialDriver(api, "calibrated_finished", design=body["trial"], **options)
    finished_trial.run_until_stopped(sample_outcome)

    betting_trial = TrialDriver(
        api, "betting_trial", design={"max_participants": 80}, stopping="betting"
    )
    while api.get_status(betting_trial.key)["status"] == "running":
        betting_trial.enrol_participants(10)
        correction = {
            "unit": f"p{len(betting_trial.enrolled) - 4}",
            "value": None,
            "reason": "lost",
        }
        api.request_json("POST", f"/experiments/{betting_trial.key}/corrections", correction)
        betting_trial.report_outcomes(make_bernoulli_sampler(rng, placebo=0.1, drug=0.9))
    assert betting_trial.get_unblinded_status()["trial"]["missing"] > 0

    poisson_trial = TrialDriver(
        api, "poisson_trial", design={"max_participants": 60}, reward="poisson"
    )
    poisson_trial.run_until_stopped(lambda arm: rng.randint(0, {"placebo": 4, "drug": 6}[arm]))
    return {
        trial.key: trial for trial in (running_trial, finished_trial, betting_trial, poisson_trial)
    }


def add_keys(api, trial):
    """Return the API keys by name."""
    requests = [
        (api, {"name": "second admin", "role": "admin"}),
        (api, {"name": "serve", "role": "serve"}),
        (api, {"name": "read", "role": "read"}),
        (api, {"name": "limited", "role": "serve", "experiments": ["thompson"]}),
        (trial.custodian, {"name": "dispenser", "role": "dispenser"}),
    ]
    return {
        body["name"]: issuer.request_json("POST", "/keys", body)["key"] for issuer, body in requests
    }
