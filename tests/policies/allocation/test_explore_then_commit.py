"""The length of the exploration phase of `explore_then_commit`."""

from tests.support.policy_helpers import run_simulation


def test_commit_follows_exactly_the_configured_pulls_of_each_arm():
    policy = {"type": "explore_then_commit", "pulls": 30}
    result = run_simulation({"policy": policy}, [0.2, 0.8, 0.3], 500)
    assert (result.samples.mean, result.stop_rate) == (90, 1)
