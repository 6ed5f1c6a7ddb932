"""Allocation policies, one per module. Each computes a probability for every arm."""

from typing import Annotated

from pydantic import Field

from policies.allocation.bayes_ucb import BayesUcb
from policies.allocation.explore_then_commit import ExploreThenCommit
from policies.allocation.gittins import Gittins
from policies.allocation.greedy import Greedy
from policies.allocation.kl_ucb import KlUcb
from policies.allocation.linear import LinearBayesUcb, LinearThompson
from policies.allocation.thompson import Thompson
from policies.allocation.top_two import TopTwo
from policies.allocation.track_and_stop import TrackAndStop
from policies.allocation.ucb1 import Ucb1
from policies.allocation.uniform import Uniform

AnyPolicy = Annotated[
    Thompson
    | TrackAndStop
    | Uniform
    | KlUcb
    | BayesUcb
    | Gittins
    | ExploreThenCommit
    | TopTwo
    | Ucb1
    | Greedy
    | LinearThompson
    | LinearBayesUcb,
    Field(discriminator="type"),
]
"""Every policy that a configuration can name. The shared test suite runs on each member."""
