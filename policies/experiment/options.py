"""The settings that determine how an experiment allocates and stops, and their defaults."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from policies.allocation import AnyPolicy
from policies.allocation.contextual_policy import ContextualPolicy
from policies.allocation.explore_then_commit import ExploreThenCommit
from policies.allocation.linear import LinearThompson
from policies.allocation.thompson import Thompson
from policies.context.features import Features
from policies.core.config_model import ConfigModel, expand_type_shorthand, is_none
from policies.experiment.metric_config import AnyMetricConfig, MetricName
from policies.experiment.stopping_checks import validate_stopping
from policies.rewards import AnyRewardFamily
from policies.rewards.bernoulli import Bernoulli
from policies.stopping.rule import DEFAULT_DELTA, Stopping
from policies.trial.config import DEFAULT_SUPERIORITY, Trial

MAX_METRICS = 20


def get_default_min_share(arm_count: int) -> float:
    """Return the `min_share` that a reward-maximizing policy gets under a stopping rule.

    The minimum is a quarter of an equal share among `arm_count` arms.
    """
    return 0.25 / arm_count


def _expand_reward_shorthand(value: Any) -> Any:
    """Accept a bare type name, or an object without a type, which means bernoulli."""
    if isinstance(value, dict):
        return {"type": "bernoulli"} | value
    return expand_type_shorthand(value)


Metric = Annotated[
    AnyMetricConfig,
    BeforeValidator(_expand_reward_shorthand, json_schema_input_type=AnyMetricConfig | str),
]


class Options(ConfigModel):
    """The statistical settings of an experiment. `resolve_defaults` completes them."""

    policy: Annotated[
        AnyPolicy, BeforeValidator(expand_type_shorthand, json_schema_input_type=AnyPolicy | str)
    ] = Field(default_factory=Thompson, description="An object, or only its type name.")
    reward: Annotated[
        AnyRewardFamily,
        BeforeValidator(_expand_reward_shorthand, json_schema_input_type=AnyRewardFamily | str),
    ] = Field(default_factory=Bernoulli, description="An object, or only its type name.")
    stopping: Annotated[
        Stopping | None,
        BeforeValidator(expand_type_shorthand, json_schema_input_type=Stopping | str | None),
    ] = Field(None, description="Null disables stopping. If omitted, it depends on the policy.")

    features: Features | None = Field(
        None,
        min_length=1,
        description='The type of each context feature: "number", or a list of categories.',
    )
    trial: Trial | None = Field(None, description="Makes the experiment a clinical trial.")
    metrics: dict[MetricName, Metric] | None = Field(
        None,
        max_length=MAX_METRICS,
        exclude_if=is_none,
        description="Other outcomes to measure, by name. Each has the fields of a reward, and may "
        "have a guardrail.",
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_trial_reward_defaults(cls, fields: Any) -> Any:
        """In a trial, an outcome has no window by default, and an unreported one is missing."""
        if isinstance(fields, dict) and fields.get("trial") is not None:
            reward = expand_type_shorthand(fields.get("reward", {}))
            if isinstance(reward, dict):
                defaults: dict[str, Any] = {"default": None, "window_seconds": None}
                if reward.get("type") == "bounded":
                    defaults["clip"] = False  # A value out of range is a data entry error.
                return fields | {"reward": defaults | reward}
        return fields

    @property
    def guardrail_names(self) -> list[str]:
        """The names of the metrics that have a guardrail."""
        return [name for name, metric in (self.metrics or {}).items() if metric.guardrail]

    def resolve_defaults(self, arm_names: list[str]) -> None:
        """Set the defaults that depend on other settings or on the number of `arm_names`.

        Raises ValueError if settings conflict. `arm_limits` checks the number of arms.
        """
        arm_count = len(arm_names)
        self._resolve_metrics()
        self._resolve_policy(arm_count)
        self._validate_guardrails(arm_count)
        if self.trial is not None:
            self._resolve_trial(self.trial, arm_count)
        elif self.reward.window_seconds is None:
            raise ValueError("reward.window_seconds is null; expected a number outside a trial")
        elif "stopping" not in self.model_fields_set and self.policy.stops_by_default:
            self.stopping = Stopping()
        if self.stopping is not None:
            self._resolve_stopping(self.stopping, arm_count)
        elif isinstance(self.policy, ExploreThenCommit):
            raise ValueError(
                "stopping is null, but policy 'explore_then_commit' stops when it commits; omit "
                "stopping"
            )

    def _resolve_metrics(self) -> None:
        if self.trial and (self.metrics or self.reward.event):
            raise ValueError(
                f"{'metrics' if self.metrics else 'reward.event'} is not supported in a trial, "
                "which has one outcome, reported for each participant; omit it"
            )
        if not self.metrics:
            self.metrics = None
            return
        for name, metric in self.metrics.items():
            if metric.window_seconds is None:
                raise ValueError(f"metrics.{name}.window_seconds is null; expected a number")
            metric.inherit_deadlines(self.reward)

    def _validate_guardrails(self, arm_count: int) -> None:
        policy = self.policy
        for name in self.guardrail_names:
            if isinstance(policy, ContextualPolicy):
                raise ValueError(
                    f"metrics.{name}.guardrail is not supported with the contextual policy "
                    f"{policy.type!r}, which does not randomize every request; omit the guardrail"
                )
            if policy.is_deterministic(self.reward, arm_count):
                raise ValueError(
                    f"metrics.{name}.guardrail needs random draws, but policy {policy.type!r} is "
                    "deterministic; set policy.min_share above 0"
                )

    def _resolve_policy(self, arm_count: int) -> None:
        if self.features and "policy" not in self.model_fields_set:
            self.policy = LinearThompson()
        policy = self.policy
        if self.features and self.trial:
            raise ValueError("features is not supported in a trial; use trial.strata")
        if isinstance(policy, ContextualPolicy):
            if not self.features:
                raise ValueError(f"features is required when policy.type is {policy.type!r}")
            if self.stopping:
                raise ValueError(
                    f"policy {policy.type!r} has no stopping rule, because the best arm depends on "
                    "the context; omit stopping"
                )
        if self.trial and isinstance(policy, Thompson):
            policy.baseline = policy.baseline or "fixed"
        if self._needs_default_min_share(arm_count):
            policy.min_share = get_default_min_share(arm_count)
        policy.validate_config(self.reward, arm_count)

    def _needs_default_min_share(self, arm_count: int) -> bool:
        """A reward-maximizing policy undersamples the arms that a test has to compare."""
        policy, stopping = self.policy, self.stopping
        if self.trial or policy.stops_by_default or "min_share" in policy.model_fields_set:
            return False
        if self.guardrail_names and policy.selects_single_arm(self.reward, arm_count):
            return True
        if stopping is None:
            return False
        has_fixed_baseline = isinstance(policy, Thompson) and policy.baseline == "fixed"
        if (
            has_fixed_baseline
            and self.reward.type == "bernoulli"
            and stopping.objective == "best_arm"
        ):
            return False
        return stopping.type is None or not policy.selects_single_arm(self.reward, arm_count)

    def _resolve_trial(self, trial: Trial, arm_count: int) -> None:
        trial.resolve_defaults(self.policy, self.reward, arm_count)
        if (stopping := self.stopping) is None:
            return
        if stopping.type not in (None, "betting"):
            raise ValueError(f"stopping.type is {stopping.type!r}; expected 'betting' in a trial")
        if field_names := stopping.model_dump(exclude={"type", "delta"}, exclude_defaults=True):
            raise ValueError(
                f"stopping.{min(field_names)} is not supported in a trial, whose betting rule "
                "accepts only stopping.delta"
            )
        if trial.superiority != DEFAULT_SUPERIORITY or trial.futility or trial.equivalence:
            raise ValueError(
                "the betting rule replaces trial.superiority, trial.futility and "
                "trial.equivalence; omit them, or omit stopping"
            )

    def _resolve_stopping(self, stopping: Stopping, arm_count: int) -> None:
        policy = self.policy
        if policy.half_life:
            raise ValueError(
                "policy.half_life is for arms whose means change, so a winner would not remain "
                'valid; set "stopping": null'
            )
        commit_policy = policy if isinstance(policy, ExploreThenCommit) else None
        if stopping.type is None:
            if commit_policy and commit_policy.selects_single_arm(self.reward, arm_count):
                stopping.type = "commit"
            elif policy.is_deterministic(self.reward, arm_count):
                stopping.type = "chernoff"
            else:
                stopping.type = "betting"
        if stopping.delta is None and stopping.type != "commit":
            horizon = commit_policy.horizon if commit_policy else None
            stopping.delta = 1 / horizon if horizon else DEFAULT_DELTA
        validate_stopping(stopping, policy, self.reward, arm_count)
