"""Contextual regret against Vowpal Wabbit and MABWiser.

python -m benchmarks.statistics.contextual_regret

Needs `pip install vowpalwabbit mabwiser`. Every library gets the same context distribution and
true coefficients. Each peer runs with several settings, and its lowest regret is printed.
"""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import mean
from typing import Any

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from vowpalwabbit import Workspace

from benchmarks.common.instances import FIVE_ARM_MEANS, Fields, build_study
from benchmarks.common.tables import format_mean_ratio, print_header, print_row
from policies.core.arrays import Array, draw_arm_indices
from policies.simulation.context_runner import ContextGenerator
from service.simulations.study import Study

RUN_COUNT, HORIZON = 5, 5_000


def make_numeric_features(count: int) -> Fields:
    """Return the declaration of `count` numeric features."""
    return {f"x{index}": "number" for index in range(count)}


MIXED_FEATURES = make_numeric_features(3) | {"device": list("abc"), "country": list("abcdef")}
INSTANCES: dict[str, tuple[Fields, str, list[float], dict[str, float]]] = {
    "5 arms, 5 numbers, gaussian": (
        make_numeric_features(5),
        "gaussian",
        [0] * 5,
        {"context_effect": 0.5},
    ),
    "10 arms, 20 numbers, gaussian": (
        make_numeric_features(20),
        "gaussian",
        [0] * 10,
        {"context_effect": 0.5, "shared_context_effect": 1},
    ),
    "4 arms, mixed features, clicks": (
        MIXED_FEATURES,
        "bernoulli",
        [0.3] * 4,
        {"context_effect": 0.1, "shared_context_effect": 0.05},
    ),
    "3 arms, weak context, rare clicks": (
        MIXED_FEATURES,
        "bernoulli",
        [0.08, 0.06, 0.05],
        {"context_effect": 0.02},
    ),
    "5 arms, 10 useless numbers, clicks": (
        make_numeric_features(10),
        "bernoulli",
        FIVE_ARM_MEANS,
        {},
    ),
}
"""The features, the reward family, the means, and the scenario's context effects."""

Peer = Callable[[Array, Array, np.random.Generator], Iterator[int]]
"""Takes every context and every arm's potential reward. Yields the arm for each context, and
observes only that arm's reward."""


def run_vowpal_wabbit(
    options: str, contexts: Array, rewards: Array, rng: np.random.Generator
) -> Iterator[int]:
    """A `Peer` with these command-line `options`, which updates after every decision."""
    learner = Workspace(f"--cb_explore_adf -q UA --quiet {options}")
    arm_lines = [f"|A arm{arm}" for arm in range(rewards.shape[1])]
    for context, arm_rewards in zip(contexts, rewards, strict=True):
        features = (f"f{index}:{value:.4f}" for index, value in enumerate(context) if value)
        context_line = "shared |U " + " ".join(features)
        probabilities = np.array(learner.predict([context_line, *arm_lines]))
        arm = int(draw_arm_indices(probabilities, np.array(rng.random())))
        labelled_lines = arm_lines.copy()
        labelled_lines[arm] = f"0:{-arm_rewards[arm]}:{probabilities[arm]} {arm_lines[arm]}"
        learner.learn([context_line, *labelled_lines])
        yield arm


def run_mabwiser(
    policy: Any, contexts: Array, rewards: Array, rng: np.random.Generator
) -> Iterator[int]:
    """A `Peer` that updates after 10 decisions or 2% growth, whichever is more, like Armwise."""
    arms, contexts = list(range(rewards.shape[1])), contexts[:, contexts.any(axis=0)]
    learner, start = MAB(arms, policy, seed=int(rng.integers(1 << 30))), 0
    while start < len(contexts):
        block = np.arange(start, min(len(contexts), start + max(10, start // 50)))
        if start:
            chosen_arms = np.atleast_1d(learner.predict(contexts[block]))
        else:
            chosen_arms = np.resize(arms, len(block))
        learner.partial_fit(chosen_arms, rewards[block, chosen_arms], contexts[block])
        yield from chosen_arms
        start += len(block)


PEERS: dict[str, list[Peer]] = {
    "Vowpal Wabbit": [
        partial(run_vowpal_wabbit, options)
        for options in (
            "--epsilon 0.05",
            "--squarecb",
            "--squarecb --cb_type mtr -l 0.05 --gamma_scale 30",
        )
    ],
    "MABWiser": [
        partial(run_mabwiser, policy_class(alpha=alpha))
        for policy_class in (LearningPolicy.LinUCB, LearningPolicy.LinTS)
        for alpha in (0.3, 1)
    ],
}


def compute_peer_regret(study: Study, peer: Peer) -> float:
    """Return the mean regret of `peer`, with the true means and coefficients of `study`."""
    design = study.experiment.build_design()
    parameter_rng, rng = np.random.default_rng(study.seed).spawn(2)
    true_means = study.draw_true_means(parameter_rng, design.reward, RUN_COUNT, design.arm_count)
    generator = ContextGenerator.from_scenario(design, study, true_means, parameter_rng)
    contexts, means = generator.draw_contexts(rng, HORIZON)
    if design.reward.type == "bernoulli":
        means = means.clip(0, 1)
        rewards = 1.0 * (rng.random(means.shape) < means)
    else:
        rewards = rng.normal(means)
    regrets = []
    for run_contexts, run_rewards, run_means in zip(contexts, rewards, means, strict=True):
        arms = list(peer(run_contexts, run_rewards, rng))
        regrets.append(float((run_means.max(axis=1) - run_means[np.arange(HORIZON), arms]).sum()))
    return mean(regrets)


def main() -> None:
    """Print the regret of both linear policies and both peers on each instance."""
    policies = ("linear_thompson", "linear_bayes_ucb")
    titles = (f"`{policy}`" for policy in policies)
    print_header("Problem", *titles, *PEERS, "Thompson / better peer")
    regret_pairs = []
    for name, (features, reward, means, effects) in INSTANCES.items():
        experiment = {"features": features, "reward": reward}
        scenario = {"means": means, "horizon": HORIZON, "runs": RUN_COUNT, "seed": 7} | effects
        studies = [build_study(experiment | {"policy": policy}, **scenario) for policy in policies]
        regrets = [study.run_simulation().regret.mean for study in studies]
        peer_regrets = [
            min(compute_peer_regret(studies[0], peer) for peer in variants)
            for variants in PEERS.values()
        ]
        regret_pairs.append((regrets[0], min(peer_regrets)))
        cells = (f"{regret:.0f}" for regret in regrets + peer_regrets)
        print_row(name, *cells, format_mean_ratio(regret_pairs[-1:]))
    print_row("Geometric mean", "", "", "", "", format_mean_ratio(regret_pairs))


if __name__ == "__main__":
    main()
