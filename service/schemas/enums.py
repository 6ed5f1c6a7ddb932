"""The kinds and states that appear in requests, responses and stored data. Values are stable."""

from enum import StrEnum
from typing import Any

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema


class InlineEnum(StrEnum):
    """An enum that pydantic validates and documents as a literal, with no named schema."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        values = core_schema.literal_schema([member.value for member in cls])
        return core_schema.no_info_after_validator_function(cls, values)


class ExperimentStatus(InlineEnum):
    """The stage of an experiment's lifecycle. `CLOSED` has reached its maximum size or age."""

    RUNNING = "running"
    PAUSED = "paused"
    CLOSED = "closed"
    STOPPED = "stopped"
    ARCHIVED = "archived"


class ArmState(InlineEnum):
    """Whether an arm is allocated, and if not, why."""

    ACTIVE = "active"
    ELIMINATED = "eliminated"
    PAUSED = "paused"
    RETIRED = "retired"
    BLOCKED = "blocked"


class GuardrailState(InlineEnum):
    """What the evidence has shown about one arm on one guardrail."""

    UNDECIDED = "undecided"
    PASSED = "passed"
    BREACHED = "breached"


class ChoiceReason(InlineEnum):
    """Why `/choose` returned its arm."""

    ASSIGNED = "assigned"
    REPEAT = "repeat"
    WINNER = "winner"
    FALLBACK = "fallback"
    FORCED = "forced"
    EXCLUDED = "excluded"
    NOT_IN_TRAFFIC = "not_in_traffic"


class RewardStatus(InlineEnum):
    """What `/reward` did with a reward."""

    RECORDED = "recorded"
    DUPLICATE = "duplicate"
    LATE = "late"
    IGNORED = "ignored"


class OutcomeSource(InlineEnum):
    """Where a decision's outcome comes from."""

    PENDING = "pending"
    REPORTED = "reported"
    CORRECTED = "corrected"
    DEFAULT = "default"
    MISSING = "missing"
    VOID = "void"


class ResultReason(InlineEnum):
    """Why an experiment stopped."""

    BEST_ARM = "best_arm"
    WITHIN_TOLERANCE = "within_tolerance"
    NO_DIFFERENCE = "no_difference"
    NON_INFERIOR = "non_inferior"
    INFERIOR = "inferior"
    MAX_SAMPLES = "max_samples"
    MAX_DURATION = "max_duration"
    COMMITTED = "committed"
    MANUAL = "manual"
    GUARDRAIL = "guardrail"
    SUPERIORITY = "superiority"
    FUTILITY = "futility"
    EQUIVALENCE = "equivalence"


class Guarantee(InlineEnum):
    """The kind of error guarantee that a result has."""

    EXACT = "exact"
    STATIONARY = "stationary"
    ASYMPTOTIC = "asymptotic"
    SIMULATED = "simulated"
    NONE = "none"


class WaitReason(InlineEnum):
    """What a verdict waits for. docs/monitoring.md describes each."""

    REPAIR = "repair"
    REPORTS_OUTSTANDING = "reports_outstanding"
    REPORTING_STOPPED = "reporting_stopped"
    REPORTS_LOST = "reports_lost"
    MEANS_MOVED = "means_moved"
    UNCOUNTED_REWARDS = "uncounted_rewards"
    FIRST_WINDOW = "first_window"
    PENDING_DECISION = "pending_decision"
    PAUSED_EXPERIMENT = "paused_experiment"
    PAUSED_ARM = "paused_arm"
    GUARDRAIL = "guardrail"
    MIN_DURATION = "min_duration"
    WHOLE_WEEK = "whole_week"
    SERVE = "serve"


class Finding(InlineEnum):
    """The conclusion of a trial's analysis."""

    SUPERIORITY = "superiority"
    FUTILITY = "futility"
    EQUIVALENCE = "equivalence"


class WebhookEvent(InlineEnum):
    """The types of webhook message."""

    EXPERIMENT_STOPPED = "experiment.stopped"
    ARM_ELIMINATED = "arm.eliminated"
    WARNING_RAISED = "warning.raised"
    GUARDRAIL_BREACHED = "guardrail.breached"
    RESULT_CONTRADICTED = "result.contradicted"


class AuditAction(StrEnum):
    """The actions in an experiment's audit log. Trial bundles are replayed against the values."""

    CREATED = "created"
    EDITED = "edited"
    PAUSED = "paused"
    RESUMED = "resumed"
    STOPPED = "stopped"
    STOP_CONFIRMED = "stop_confirmed"
    RESULT_WITHDRAWN = "result_withdrawn"
    RESULT_CONTRADICTED = "result_contradicted"
    CONTRADICTION_CLEARED = "contradiction_cleared"
    HOLDBACK_STARTED = "holdback_started"
    HOLDBACK_ENDED = "holdback_ended"
    CLOSED = "closed"
    REOPENED = "reopened"
    ARCHIVED = "archived"
    ARM_ADDED = "arm_added"
    ARM_CHANGED = "arm_changed"
    ELIMINATED = "eliminated"
    REINSTATED = "reinstated"
    GUARDRAIL_BREACHED = "guardrail_breached"
    GUARDRAIL_CLEARED = "guardrail_cleared"
    CORRECTED = "corrected"
    VOIDED = "voided"
    ERASED = "erased"
    WITHDRAWN = "withdrawn"
    LOOK = "look"
    FINAL_ANALYSIS = "final_analysis"
    KIT_RESOLVED = "kit_resolved"
    UNBLINDED_READ = "unblinded_read"


class InstallationAction(StrEnum):
    """The actions in the installation-wide audit log."""

    KEY_MADE = "key_made"
    KEY_REVOKED = "key_revoked"
    WEBHOOK_ADDED = "webhook_added"
    WEBHOOK_REMOVED = "webhook_removed"
    EXPERIMENT_DELETED = "experiment_deleted"


class WarningCode(StrEnum):
    """The `code` of a warning in a status. docs/monitoring.md describes each."""

    NO_REWARDS = "no_rewards"
    UNMATCHED_REWARDS = "unmatched_rewards"
    LATE_REWARDS = "late_rewards"
    RESULT_UNSUPPORTED = "result_unsupported"
    SAMPLE_RATIO = "sample_ratio"
    REPORTING_RATES = "reporting_rates"
    TIE = "tie"
    PAUSED_ARM = "paused_arm"
    CURSOR_HELD = "cursor_held"
    NO_LIFT = "no_lift"
    RESULT_WITHDRAWN = "result_withdrawn"
    RESULT_CONTRADICTED = "result_contradicted"
    VERDICT_HELD = "verdict_held"
    REPORTING_STOPPED = "reporting_stopped"
    REFUSED_REWARDS = "refused_rewards"
    CONFLICTING_REWARDS = "conflicting_rewards"
    LONG_GRACE = "long_grace"
    CLIPPED_REWARDS = "clipped_rewards"
    OUTLIER_REWARD = "outlier_reward"
    REPEATED_UNIT = "repeated_unit"
    FINAL_DIFFERS = "final_differs"
    ARM_HARMFUL = "arm_harmful"
    GUARDRAIL_BREACHED = "guardrail_breached"
