"""Policy configurations derived from `AnyPolicy`, so that the shared suites cover every policy."""

from typing import get_args

import pytest

from policies.allocation import AnyPolicy
from tests.support.policy_helpers import FAMILIES, POLICIES

POLICY_CLASSES = {
    policy_class.model_fields["type"].default: policy_class
    for policy_class in get_args(get_args(AnyPolicy)[0])
}
"""Each member of `AnyPolicy`, by its `type`."""


def get_policy_configs(base_class):
    """Return a configuration, by name, for each subclass of `base_class` and for its variants.

    A policy gets its default settings unless `POLICIES` has an entry for it.
    """
    configs = {type_name: {"type": type_name} for type_name in POLICY_CLASSES} | POLICIES
    return {
        name: config
        for name, config in configs.items()
        if issubclass(POLICY_CLASSES[config["type"]], base_class)
    }


def parametrize_policies(base_class):
    """Return a mark that sets `policy` to each configuration of `base_class`."""
    configs = get_policy_configs(base_class)
    return pytest.mark.parametrize("policy", configs.values(), ids=configs)


def parametrize_policies_and_families(base_class):
    """Return a mark that sets `policy`, `reward` and `means` to each supported combination."""
    combinations = [
        pytest.param(policy, reward, means, id=f"{policy_name}-{family_name}")
        for policy_name, policy in get_policy_configs(base_class).items()
        for family_name, (reward, means) in FAMILIES.items()
        if policy["type"] != "ucb1" or reward["type"] in ("bernoulli", "bounded")
    ]
    return pytest.mark.parametrize(("policy", "reward", "means"), combinations)
