"""Format a trial's operating characteristics as table rows, sentences and an HTML report."""

import json
from collections.abc import Iterator
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from policies.reporting.statement import describe_trend
from service.schemas.definition import Definition
from service.simulations.trial_study import ScenarioResult, TrialAssumptions

PROPOSED_DESIGN_NAME = "This design"
EQUAL_DESIGN_NAME = "Equal randomisation"

SCENARIO_COLUMNS = ("True means", "Trend", "Design")
METRIC_COLUMNS = (
    "False superiority",
    "Power",
    "Futility or equivalence",
    "Mean size",
    "On best arm",
    "Failures",
    "Largest bias",
)


def pair_results(results: list[ScenarioResult]) -> Iterator[tuple[ScenarioResult, ScenarioResult]]:
    """Return each scenario's pair of results: the proposed design, and equal randomisation."""
    return zip(results[::2], results[1::2], strict=True)


def format_means(means: list[float]) -> str:
    """Format `means` as a comma-separated list."""
    return ", ".join(f"{mean:g}" for mean in means)


def format_metrics(result: ScenarioResult) -> list[str]:
    """Return a cell of `result` for each of `METRIC_COLUMNS`, empty if it does not apply."""
    metrics = result.characteristics
    return [
        f"{metrics.false_superiority:.2%} ± {metrics.false_superiority_standard_error:.2%}",
        "" if result.is_null else f"{metrics.power:.1%}",
        f"{metrics.futility + metrics.equivalence:.1%}",
        f"{metrics.participants.mean:,.0f}",
        "" if metrics.share_on_best_arm is None else f"{metrics.share_on_best_arm:.1%}",
        "" if metrics.failures is None else f"{metrics.failures:,.1f}",
        f"{max(metrics.bias, key=abs):+.2g}",
    ]


def describe_findings(definition: Definition, results: list[ScenarioResult]) -> list[str]:
    """Return sentences on the type I error, any large loss of power, and a suspect reward goal.

    `results` are the simulations of `definition`, the proposed design, and of equal randomisation.
    """
    return [
        *_describe_type_i_error(definition, results),
        *_describe_power_loss(results),
        *_describe_goal_mismatch(definition, results),
    ]


def _describe_type_i_error(definition: Definition, results: list[ScenarioResult]) -> Iterator[str]:
    trial, stopping = definition.trial, definition.stopping
    assert trial is not None
    level = stopping.delta if stopping else trial.calibration and trial.calibration.alpha
    if not stopping:
        status = f"calibrated to a type I error of {level:.2%}" if level else "not calibrated"
        yield f"The superiority threshold is {trial.superiority:g}, and is {status}."
    for result in results:
        if result.is_null and result.design_name == PROPOSED_DESIGN_NAME:
            error_rate = result.characteristics.false_superiority
            sentence = (
                f"{'With the' if result.has_trend else 'With no'} time trend and every mean at "
                f"{result.means[0]:g}, the type I error is {error_rate:.2%}"
            )
            if level:
                assessment = _assess_level(error_rate, result.characteristics.runs, level)
                sentence += f": the level of {level:.2%} {assessment}"
            yield sentence + "."


def _assess_level(error_rate: float, run_count: int, level: float) -> str:
    standard_error = (level * (1 - level) / run_count) ** 0.5
    if error_rate > level + 2 * standard_error:
        return "DOES NOT HOLD"
    if error_rate + 2 * standard_error <= 1.3 * level:
        return "holds"
    return "cannot be told from so few runs"


def _describe_power_loss(results: list[ScenarioResult]) -> Iterator[str]:
    for proposed, equal in pair_results(results):
        power, equal_power = proposed.characteristics.power, equal.characteristics.power
        if not proposed.has_trend and equal_power - power > max(0.05, 0.15 * equal_power):
            yield (
                f"At means {format_means(proposed.means)}, adapting costs much: the power is "
                f"{power:.1%}, and {equal_power:.1%} with equal randomisation. A longer burn_in "
                "gives some back."
            )


def _describe_goal_mismatch(definition: Definition, results: list[ScenarioResult]) -> Iterator[str]:
    sign, control_index = definition.reward.sign, definition.build_design().control_index
    alternatives = [result.means for result in results if not result.is_null]
    if alternatives and all(
        sign * mean <= sign * means[control_index] for means in alternatives for mean in means
    ):
        yield (
            f"No simulated arm is better than the control: {'higher' if sign > 0 else 'lower'} "
            "outcomes count as better. If they should not, set reward.goal."
        )


def describe_assumptions(definition: Definition, assumptions: TrialAssumptions) -> str:
    """Return a paragraph on the standard deviation and trend of `assumptions` for `definition`."""
    trend, sigma = assumptions.resolve_trend(definition), assumptions.resolve_sigma(definition)
    trend_text = describe_trend(trend["end"], trend["shift"])
    sentences = [f"One outcome has a standard deviation of {sigma:g}."] if sigma else []
    sentences.append(
        f"Under the trend, every mean moves evenly over the trial, in all {trend_text}, as far as "
        "the outcome's range allows. The analysis does not adjust for it, so an adaptive design's "
        "power under the trend is partly bias."
    )
    if assumptions.control_mean * (trend["end"] - 1) * definition.reward.sign < 0:
        sentences.append(
            "This trend makes outcomes WORSE, which hides false findings. It is improving outcomes "
            f"that cause them: try --trend {1 / trend['end']:.3g}."
        )
    return " ".join(sentences)


def render_html_report(
    definitions: dict[str, Definition], results: list[ScenarioResult], assumptions: TrialAssumptions
) -> str:
    """Render `results` and their `assumptions` as a self-contained HTML page for the protocol.

    `definitions` has the keys `PROPOSED_DESIGN_NAME` and `EQUAL_DESIGN_NAME`.
    """
    definition = definitions[PROPOSED_DESIGN_NAME]
    environment = Environment(
        loader=PackageLoader("service.simulations"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("trial_report.html").render(
        definition=definition,
        equal_definition=definitions[EQUAL_DESIGN_NAME],
        assumptions=assumptions,
        assumptions_text=describe_assumptions(definition, assumptions),
        findings=describe_findings(definition, results),
        columns=SCENARIO_COLUMNS + METRIC_COLUMNS,
        rows=[_format_row(result) for result in results],
        config_json=json.dumps(definition.dump_config(), indent=1, ensure_ascii=False),
        version=version("armwise"),
    )


def _format_row(result: ScenarioResult) -> list[str]:
    trend_text = "yes" if result.has_trend else "no"
    return [format_means(result.means), trend_text, result.design_name, *format_metrics(result)]
