"""Stopping rules, one per module. A rule maps evidence to a `StoppingResult`."""

from policies.stopping.best_arm import BestArmRule
from policies.stopping.chernoff import ChernoffRule
from policies.stopping.commit import CommitRule
from policies.stopping.objective import NonInferiorityRule, SuperiorityRule
from policies.stopping.rule import StoppingRule

RULES_BY_TYPE_AND_OBJECTIVE: dict[tuple[str, str], type[StoppingRule]] = {
    ("betting", "best_arm"): BestArmRule,
    ("betting", "superiority"): SuperiorityRule,
    ("betting", "non_inferiority"): NonInferiorityRule,
    ("chernoff", "best_arm"): ChernoffRule,
    ("commit", "best_arm"): CommitRule,
}
