"""An experiment with a guardrail, for the tests of what the service shows about it."""

import random

from tests.support.client import make_bernoulli_sampler

ERRORS = {"goal": "minimize", "default": 0, "guardrail": {"margin": 0.05}}


def run_guardrail_breach(api, key="e", arms="abc", stopping=None):
    """Enrol the units 0 to 1,499, of which arm "c" has far more errors. Return their choices."""
    rng, reward = random.Random(1), {"event": "purchase"}
    api.create_experiment(
        key, arms, policy="uniform", stopping=stopping, reward=reward, metrics={"errors": ERRORS}
    )
    choices = api.enrol_units(range(1_500), key)
    api.send_rewards(choices, make_bernoulli_sampler(rng, a=0.3, b=0.3, c=0.8), metric="errors")
    api.send_rewards(choices, make_bernoulli_sampler(rng, a=0.4, b=0.5, c=0.5))
    return choices
