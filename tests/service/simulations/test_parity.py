"""Each simulator must make the same decisions and reach the same state as the real service.

Both sides get the same uniform numbers and outcomes. The cases avoid what only the service does:
it limits outliers in unbounded rewards and numeric features, it extends the plans of restricted
requests, and it opens a period after that period's first plan, which matters under a `half_life`.
"""

import random
import statistics
from dataclasses import fields

import numpy as np
import pytest

from policies.core.stopping_result import StopReason
from policies.experiment.fallback import NO_ARM
from policies.experiment.metric_design import MetricDesign
from policies.simulation import context_runner, trial_runner
from policies.simulation.bandit.runner import BanditRunner
from policies.simulation.bandit.stopping import select_fallback_arms
from policies.simulation.scenario import Scenario
from service.domain.crypto import ExperimentCrypto
from service.engine.repository import load_experiment
from service.schemas.definition import Definition
from tests.service.simulations.parity import ARM_NAMES, CATEGORIES, DecisionScript, MetricScript
from tests.support.client import make_bernoulli_sampler
from tests.support.policy_helpers import FAMILIES
from tests.support.rollout import DAY
from tests.support.server import InProcessServer
from tests.support.trial import TrialDriver

RUN_INDICES = np.array([0])
EXPERIMENT = {"arms": ARM_NAMES, "policy": "track_and_stop"}
STUDY = {"experiment": EXPERIMENT, "means": [0.5, 0.25, 0.2], "horizon": 20_000, "runs": 400}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = InProcessServer(f"sqlite:///{tmp_path_factory.mktemp('parity')}/armwise.db")
    yield server
    server.stop()


@pytest.fixture
def key(tmp_path):
    """An experiment key that is unique to the test."""
    return tmp_path.name


@pytest.fixture
def build_script(monkeypatch):
    """Returns a function that builds a design, a scenario and a script that both sides use."""

    def build(options, means, horizon, scripted_means=None, **scenario_fields):
        design = Definition.model_validate({"key": "e", "arms": ARM_NAMES} | options).build_design()
        scenario = Scenario(means=means, horizon=horizon, seed=2, **scenario_fields)
        true_means = means if scripted_means is None else scripted_means
        script = DecisionScript(scenario, design.reward, true_means)
        monkeypatch.setattr(ExperimentCrypto, "draw_uniform", script.get_service_uniform)
        for module in (context_runner, trial_runner):
            monkeypatch.setattr(module, "draw_arm_indices", script.draw_arm_indices)
        return design, scenario, script

    return build


@pytest.fixture
def run_bandit(server, key, build_script):
    """Returns a function that runs both sides, and asserts equal draws, plans and statistics."""

    def run(options, means, horizon, scripted_means=None):
        design, scenario, script = build_script(options, means, horizon, scripted_means)
        true_means = np.array([means], dtype=float)
        runner = BanditRunner(design, scenario, true_means, script, outcome_generator=script)
        runner.run_to_horizon()
        server.api.create_experiment(key, ARM_NAMES, **options)
        choices = script.replay_blocks(server.api, key)
        assert_close([c["probability"] for c in choices], script.get_drawn_probabilities())

        served, _ = load_statistics(server, key)
        simulated = runner.state.get_statistics(0)
        for field in fields(served):
            if field.name != "periods":
                assert_close(getattr(served, field.name), getattr(simulated, field.name))
        if simulated.periods:
            # The simulator also opens empty periods after a stop.
            period_count = len(served.periods.count)
            assert_close(served.periods.count, simulated.periods.count[:period_count])
            assert_close(served.periods.excess, simulated.periods.excess[:period_count])
        return design, runner.state

    return run


def load_statistics(server, key):
    """Returns the service's arm statistics and evidence."""
    with server.database.begin_read() as (connection, _):
        experiment = load_experiment(connection, key)
        return experiment.get_arm_statistics(), experiment.statistics.evidence.get_scope()


def assert_close(served, simulated):
    """The two sides add in different orders, so their rounding errors differ."""
    np.testing.assert_allclose(served, simulated, rtol=1e-7, atol=1e-9)


def assert_same_evidence(server, key, simulated):
    _, served = load_statistics(server, key)
    assert served.parts.keys() == simulated.parts.keys()
    for name, part in served.parts.items():
        # No rule compares an arm with itself, and the service omits a certain draw from those sums.
        compared = ~np.eye(len(ARM_NAMES), dtype=bool) if name == "pairs" else ...
        assert_close(part[compared], simulated.parts[name][0][compared])


def assert_same_result(server, key, state):
    status = server.api.get_status(key)
    result = status["result"]
    assert (result["reason"], result["winner"]) == (state.reason[0], get_arm_name(state.winner[0]))
    assert result["samples"] == state.settled_count[0]
    assert [arm["state"] == "active" for arm in status["arms"]] == state.active[0].tolist()
    assert server.api.choose_arm(key=key)["arm"] == ARM_NAMES[state.final_arm[0]]


def run_experiments_until_stopped(api, keys, sample_reward, batch_size=20):
    """Send `batch_size` decisions and rewards per round to each of `keys`, in shared requests."""
    for _ in range(STUDY["horizon"] // batch_size):
        requests = [{"experiment": key} for key in keys for _ in range(batch_size)]
        receipts = api.send_rewards(api.post_batch("/choose/batch", requests), sample_reward)
        last_receipts = zip(keys, receipts[batch_size - 1 :: batch_size], strict=True)
        if not (keys := [key for key, receipt in last_receipts if receipt["status"] != "stopped"]):
            return


def get_arm_name(arm_index):
    return None if arm_index == NO_ARM else ARM_NAMES[arm_index]


@pytest.mark.parametrize(
    ("options", "means", "expected_winner"),
    [
        *(
            pytest.param({"reward": reward, "stopping": {"max_samples": 20}}, means, None, id=name)
            for name, (reward, means) in FAMILIES.items()
        ),
        pytest.param({"stopping": {"type": "chernoff"}}, [0.1, 0.95, 0.05], "b", id="verdict"),
    ],
)
def test_bandit_runner_matches_plans_evidence_result_and_fallback(
    server, key, run_bandit, options, means, expected_winner
):
    design, state = run_bandit(options | {"policy": "track_and_stop"}, means, 80)
    assert_same_evidence(server, key, state.get_evidence(RUN_INDICES))
    assert_same_result(server, key, state)
    assert get_arm_name(state.winner[0]) == expected_winner

    for eligible_names in (ARM_NAMES, ["a", "c"], ["b", "c"], ["c"]):
        eligible = np.isin(ARM_NAMES, eligible_names)
        (arm_index,) = select_fallback_arms(design, state, RUN_INDICES, eligible)
        assert (
            server.api.choose_arm(key=key, eligible=eligible_names)["arm"] == ARM_NAMES[arm_index]
        )


@pytest.mark.parametrize(
    ("options", "horizon"),
    [
        ({"policy": "thompson"}, 120),
        ({"policy": "kl_ucb", "reward": {"default": None}}, 110),
        ({"policy": {"type": "uniform", "half_life": 20}, "stopping": None}, 230),
    ],
    ids=["randomized", "deterministic_with_null_default", "dropped_periods"],
)
def test_bandit_runner_matches_plan_expiry_and_period_sums(run_bandit, options, horizon):
    run_bandit(options, [0.3, 0.7, 0.4], horizon)


@pytest.mark.parametrize(
    ("objective", "means", "expected_reason", "expected_winner"),
    [
        ("superiority", [0.1, 0.9, 0.1], "superiority", "b"),
        ("superiority", [0.7, 0.5, 0.1], "no_difference", None),
        ("non_inferiority", [0.8, 0.1, 0.9], "non_inferior", "c"),
    ],
)
def test_bandit_runner_matches_an_objective(
    server, key, run_bandit, objective, means, expected_reason, expected_winner
):
    stopping = {"objective": objective, "relative_tolerance": 0.4, "delta": 0.4}
    _, state = run_bandit({"policy": "track_and_stop", "stopping": stopping}, means, 100)
    assert_same_evidence(server, key, state.get_evidence(RUN_INDICES))
    assert_same_result(server, key, state)
    assert (state.reason[0], get_arm_name(state.winner[0])) == (expected_reason, expected_winner)


@pytest.mark.parametrize(
    ("min_days", "does_control_lead_first", "expected_days"),
    [(6, False, 6), (7, True, 14)],
    ids=["minimum", "whole_week"],
)
def test_bandit_runner_matches_a_minimum_duration(
    server, key, build_script, min_days, does_control_lead_first, expected_days
):
    daily_rate, means = 6, [0, 1, 0]
    stopping = {"min_duration_seconds": min_days * DAY, "delta": 0.5}
    options = {
        "policy": "track_and_stop" if does_control_lead_first else "uniform",
        "stopping": stopping,
    }
    design, scenario, script = build_script(options, means, 90, decisions_per_day=daily_rate)
    if does_control_lead_first:
        # The control converts only on day 7, which gives it the lead but no verdict.
        script.outcomes[: 7 * daily_rate] = 0
        script.outcomes[6 * daily_rate : 7 * daily_rate, 0] = 1
    true_means = np.array([means], dtype=float)
    runner = BanditRunner(design, scenario, true_means, script, outcome_generator=script)
    runner.run_to_horizon()
    assert runner.state.stopped_at[0] == expected_days * daily_rate

    server.api.create_experiment(key, ARM_NAMES, **options)
    wait_reasons = []

    def advance_clock(block):
        wait = server.api.get_status(key)["progress"]["waiting_for"]
        wait_reasons.append(wait and wait["verdict"] and wait["reason"])
        server.advance_clock(len(block.arm_indices) * DAY / daily_rate)

    script.replay_blocks(server.api, key, after_block=advance_clock)
    assert wait_reasons[-1] == ("whole_week" if min_days == 7 else "min_duration")
    assert_same_result(server, key, runner.state)


def test_bandit_runner_matches_the_stationarity_hold(server, key, run_bandit):
    options = {
        "policy": "uniform",
        "reward": {"type": "gaussian", "sigma": 1},
        "stopping": {"type": "chernoff"},
    }
    # The means move after the first period, which has 100 decisions.
    shifted_means = (np.arange(130)[:, None] >= 100) * np.array([-6, 8, -6])
    design, state = run_bandit(options, [0, 0, 0], len(shifted_means), shifted_means)
    assert design.evaluate_stopping(state.get_evidence(RUN_INDICES), state.active).reason[0]
    assert state.winner[0] == NO_ARM
    assert server.api.get_status(key)["result"] is None


@pytest.mark.parametrize(
    ("policy", "max_samples", "means", "error_rates", "expected_reason", "expected_winner"),
    [
        ("track_and_stop", None, [0, 0.7, 1], [0.1, 0, 0.7], "best_arm", "b"),
        ({"type": "thompson", "min_share": 0.01}, 15, [0, 1, 0], [0, 0, 0], "max_samples", None),
        ("uniform", None, [0.5, 0.5, 0.5], [0, 1, 1], "guardrail", None),
    ],
    ids=["reinstated_and_held", "control_floor", "only_the_control"],
)
def test_bandit_runner_matches_guardrail_decisions(
    server,
    key,
    build_script,
    monkeypatch,
    policy,
    max_samples,
    means,
    error_rates,
    expected_reason,
    expected_winner,
):
    # The service refreshes a metric's centre lazily, so both sides get a constant one.
    monkeypatch.setattr(
        MetricDesign,
        "compute_standardisation",
        lambda _, statistics: np.broadcast_to([0.5, 2], (*statistics.mean.shape[:-1], 2)),
    )
    errors = {"goal": "minimize", "default": 0, "guardrail": {"margin": 0.3}}
    options = {
        "policy": policy,
        "stopping": {"delta": 0.4, "max_samples": max_samples},
        "metrics": {"errors": errors},
    }
    design, scenario, script = build_script(options, means, 150)
    metric_scripts = {
        "errors": MetricScript(script, scenario, design.metrics[0].reward, error_rates)
    }
    runner = BanditRunner(
        design,
        Scenario(means=means, horizon=scenario.horizon, metrics={"errors": error_rates}),
        np.array([means], dtype=float),
        script,
        outcome_generator=script,
        metric_generators=metric_scripts,
    )
    results = runner.run_to_horizon()
    server.api.create_experiment(key, ARM_NAMES, **options)
    choices = script.replay_blocks(server.api, key, metric_scripts=metric_scripts)
    assert_close([choice["probability"] for choice in choices], script.get_drawn_probabilities())

    status, state = server.api.get_status(key), runner.state
    assert status["result"]["reason"] == expected_reason
    assert status["result"]["winner"] == get_arm_name(results.winner[0]) == expected_winner
    assert [arm["state"] == "blocked" for arm in status["arms"]] == state.is_blocked[0].tolist()
    assert [arm["state"] == "active" for arm in status["arms"]] == state.active[0].tolist()
    assert server.api.choose_arm(key=key)["arm"] == ARM_NAMES[state.final_arm[0]]


def test_simulated_sample_count_matches_the_service(server):
    """Covers the simulator's own draws. The tolerance is at least 2.5 standard errors."""
    # The worker process has a low priority, so on a busy machine it needs a long timeout.
    simulated = server.api.request_json("POST", "/simulations", STUDY, timeout=120)["samples"]
    sample_reward = make_bernoulli_sampler(random.Random(0), a=0.5, b=0.25, c=0.2)
    keys = [f"run-{seed}" for seed in range(50)]
    for seed, key in enumerate(keys):
        server.api.create_experiment(key, **EXPERIMENT, seed=seed)
    # Five experiments per request keep each transaction well below the write timeout.
    for start in range(0, len(keys), 5):
        run_experiments_until_stopped(server.api, keys[start : start + 5], sample_reward)
    sample_counts = [server.api.get_status(key)["result"]["samples"] for key in keys]
    service_error = statistics.stdev(sample_counts) / len(sample_counts) ** 0.5
    total_error = service_error + simulated["standard_error"]
    assert statistics.mean(sample_counts) == pytest.approx(simulated["mean"], abs=2.5 * total_error)
    assert total_error < simulated["mean"] / 8


@pytest.mark.parametrize("family_name", FAMILIES)
def test_context_runner_matches_plans_and_gram_matrices(server, key, build_script, family_name):
    reward, means = FAMILIES[family_name]
    options = {"policy": "linear_thompson", "reward": reward, "features": {"group": CATEGORIES}}
    design, scenario, script = build_script(options, means, 40)
    # The best arm depends on the category.
    is_rotated = script.category_indices == 1
    script.outcomes[is_rotated] = np.roll(script.outcomes[is_rotated], 1, axis=-1)
    contexts = context_runner.ContextGenerator.from_scenario(
        design, scenario, np.array([means], dtype=float), np.random.default_rng(0)
    )
    runner = context_runner.ContextRunner(
        design, scenario, contexts, script, outcome_generator=script
    )
    # The service's origin is the first outcome that it adds: the default, if there is one.
    first_reward = script.outcomes[0, int(script.uniforms[0] * len(ARM_NAMES))]
    default = design.reward.default
    runner.reward_origin[...] = first_reward if default is None else default
    runner.run_to_horizon()

    server.api.create_experiment(key, ARM_NAMES, **options)
    choices = script.replay_blocks(
        server.api,
        key,
        lambda index: {"context": {"group": CATEGORIES[script.category_indices[index]]}},
    )
    assert_close([choice["probability"] for choice in choices], script.get_drawn_probabilities())
    _, evidence = load_statistics(server, key)
    assert_close(evidence.parts["gram"], runner.gram[0])


@pytest.mark.parametrize(
    ("family_name", "stopping"),
    [*((name, None) for name in FAMILIES), ("bernoulli", {"type": "betting"})],
)
def test_trial_runner_matches_allocations_and_looks(
    server, key, build_script, family_name, stopping
):
    reward, means = FAMILIES[family_name]
    config = {"max_participants": 24, "burn_in": 14, "strata": CATEGORIES, "blinded": False}
    if stopping is None:
        config |= {"superiority": 0.9999, "futility": 0.3}
    options = {"reward": reward, "stopping": stopping}
    design, scenario, script = build_script(options | {"trial": config}, means, 24)
    runner = trial_runner.TrialRunner(design, scenario, 1, script, outcome_generator=script)
    looks = {}
    results = runner.run_to_completion(observer=looks.__setitem__)
    participant_count = int(results.enrolled_counts.sum())

    trial = TrialDriver(server.api, key, ARM_NAMES, design=config, **options)
    script.replay_blocks(
        server.api,
        key,
        lambda index: {"unit": str(index), "stratum": CATEGORIES[script.category_indices[index]]},
        participant_count,
    )
    assert_close(
        [row["probability"] for row in trial.export_rows()],
        script.get_drawn_probabilities()[:participant_count],
    )
    status = trial.get_unblinded_status()
    assert status["result"]["reason"] == (StopReason(results.reason[0]).wire_name or "max_samples")
    assert status["result"]["winner"] == get_arm_name(results.winner[0])
    analyses = status["trial"]["looks"]
    expected_counts = [count for count in looks if count <= participant_count]
    assert [analysis["outcomes"] for analysis in analyses] == expected_counts
    for analysis in analyses:
        look, treatments = looks[analysis["outcomes"]], analysis["arms"][1:]
        assert [arm["active"] for arm in analysis["arms"]] == look.active[0].tolist()
        probabilities = [arm["probability_better"] for arm in treatments]
        assert_close(probabilities, look.probability_better[0, 1:])
        differences = [arm["difference"]["estimate"] for arm in treatments]
        assert_close(differences, look.mean_difference[0, 1:])
    if stopping:
        assert_same_evidence(server, key, runner.evidence)
