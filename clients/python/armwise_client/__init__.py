"""Choose arms, and report rewards and events, to an Armwise service."""

from armwise_client.clients import AsyncClient, Client
from armwise_client.replies import (
    ArmwiseError,
    Assignment,
    Choice,
    EventResult,
    MetricOutcome,
    Refused,
    TargetRefused,
    Unavailable,
)

__all__ = [
    "ArmwiseError",
    "Assignment",
    "AsyncClient",
    "Choice",
    "Client",
    "EventResult",
    "MetricOutcome",
    "Refused",
    "TargetRefused",
    "Unavailable",
]
