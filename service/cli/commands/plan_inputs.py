"""Builds the experiment that `armwise plan` simulates, from a file and from flags."""

from dataclasses import dataclass
from typing import Any, NoReturn

import typer
from pydantic import ValidationError

from service.cli.commands.stopping_options import override_stopping
from service.cli.parsing import parse_named_values, parse_number
from service.common.errors import SetupError, build_validation_error
from service.schemas.definition import Definition
from service.simulations.planned_guardrail import PlannedGuardrail

GUARDRAIL_EXAMPLE = "errors=1%,margin=0.2%"
MARGIN_KEYS = ("margin", "relative_margin")
NUMBER_KEYS = (*MARGIN_KEYS, "sigma", "treatment")


@dataclass(frozen=True)
class GuardrailOption:
    """One value of --guardrail: the control's mean, the optional `goal`, and `numbers` by key."""

    control_mean: float
    goal: str | None
    numbers: dict[str, float]


def parse_guardrail_options(texts: list[str]) -> dict[str, GuardrailOption]:
    """Parse `texts`, each NAME=MEAN followed by comma-separated KEY=VALUE settings."""
    options = {}
    for name, text in parse_named_values("--guardrail", texts, GUARDRAIL_EXAMPLE).items():
        mean_text, *setting_texts = text.split(",")
        settings = parse_named_values("--guardrail", setting_texts, GUARDRAIL_EXAMPLE)
        goal = settings.pop("goal", None)
        for key in sorted(settings.keys() - set(NUMBER_KEYS)):
            _reject_guardrail(name, f"{key!r} is unknown; expected goal, {', '.join(NUMBER_KEYS)}")
        try:
            numbers = {key: parse_number(value) for key, value in settings.items()}
            options[name] = GuardrailOption(parse_number(mean_text), goal, numbers)
        except typer.BadParameter as error:
            _reject_guardrail(name, error.message.rstrip("."))
    return options


def build_experiment(
    config: dict[str, Any] | None,
    arm_count: int | None,
    traffic_share: float | None,
    stopping_overrides: dict[str, Any],
    order_cap: float | None,
    guardrail_options: dict[str, GuardrailOption],
) -> Definition:
    """Return the experiment `config`, or a default one, with a stopping rule and no `max_samples`.

    `arm_count`, `traffic_share`, `stopping_overrides` and `guardrail_options` override it.
    `order_cap` makes its reward revenue. A holdback is removed, since it follows the stop.
    """
    if config is None:
        config = {"arms": ["0", "1"], "policy": "track_and_stop"}
    elif isinstance(config.get("experiment"), dict):
        config = config["experiment"]
    if config.get("trial") is not None:
        raise SetupError("trial is set; plan a trial with `armwise simulate FILE`.")
    config = {"key": "plan"} | config
    if arm_count:
        config |= {"arms": [str(index) for index in range(arm_count)], "control": None}
    if traffic_share is not None:
        config["traffic"] = traffic_share
    original = _validate_experiment(config)
    config = override_stopping(config, stopping_overrides | {"max_samples": None, "holdback": 0})
    reward = original.reward
    if order_cap:
        deadlines = reward.model_dump(include={"window_seconds", "grace_seconds"})
        config["reward"] = {"type": "bounded", "low": 0, "high": order_cap, **deadlines}
    elif (reward.type, reward.goal) != ("bernoulli", "maximize"):
        raise SetupError(
            f"reward has type {reward.type!r} and goal {reward.goal!r}; expected a conversion rate "
            "to maximize, or --orders for revenue. `armwise simulate FILE` takes any reward."
        )
    if guardrail_options:
        metrics = dict(config.get("metrics") or {})
        for name, option in guardrail_options.items():
            metrics[name] = _override_metric(name, metrics.get(name), option)
        config["metrics"] = metrics
    return _validate_experiment(config)


def list_planned_guardrails(
    experiment: Definition, options: dict[str, GuardrailOption]
) -> tuple[PlannedGuardrail, ...]:
    """Return each guardrail of `experiment` with its assumptions, which `options` must give."""
    guardrails = []
    for metric in experiment.build_design().metrics:
        if metric.name is None or metric.guardrail is None:
            continue
        if (option := options.get(metric.name)) is None:
            _reject_guardrail(
                metric.name, f"the control's mean is required, as in --guardrail {metric.name}=1%"
            )
        sigma = option.numbers.get("sigma", getattr(metric.reward, "sigma", None))
        treatment_mean = option.numbers.get("treatment", option.control_mean)
        guardrail = PlannedGuardrail(
            metric.name, metric.guardrail, option.control_mean, treatment_mean, sigma
        )
        try:
            guardrail.validate_assumptions()
        except ValueError as error:
            _reject_guardrail(metric.name, str(error))
        guardrails.append(guardrail)
    return tuple(guardrails)


def _override_metric(name: str, metric: Any, option: GuardrailOption) -> dict[str, Any]:
    """Return the configuration `metric`, or a new one if it is None, with `option` applied."""
    if metric is None:
        metric = {"type": "gaussian"} if "sigma" in option.numbers else {"default": 0}
        metric["goal"] = "minimize"
    metric = {"type": metric} if isinstance(metric, str) else dict(metric)
    if option.goal is not None:
        metric["goal"] = option.goal
    guardrail = metric.get("guardrail")
    if margins := {key: option.numbers[key] for key in MARGIN_KEYS if key in option.numbers}:
        metric["guardrail"] = (guardrail or {}) | dict.fromkeys(MARGIN_KEYS) | margins
    elif guardrail is None:
        _reject_guardrail(
            name,
            "the experiment has no such guardrail; expected margin or relative_margin, as in "
            + GUARDRAIL_EXAMPLE,
        )
    return dict(metric)


def _validate_experiment(config: dict[str, Any]) -> Definition:
    try:
        experiment = Definition.model_validate(config)
        experiment.build_design()
    except ValidationError as error:
        problem = build_validation_error(error.errors(), root_name="experiment")
        raise SetupError(problem.detail) from None
    except ValueError as error:
        raise SetupError(f"experiment: {error}") from None
    return experiment


def _reject_guardrail(name: str, reason: str) -> NoReturn:
    raise typer.BadParameter(f"{name}: {reason}.", param_hint="--guardrail") from None
