"""Plot simulation reports with matplotlib, which is an optional dependency."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from policies.simulation.simulate import Simulation
from service.common.errors import SetupError

SUPPORTED_SUFFIXES = (".png", ".svg", ".pdf")


def validate_plot_path(path: Path) -> None:
    """Raise `SetupError` if `save_plots` cannot write `path`. Call this before simulating."""
    if path.suffix.lower() not in SUPPORTED_SUFFIXES:
        raise SetupError(
            f"--plot is {path.name!r}; expected a name that ends in one of "
            f"{', '.join(SUPPORTED_SUFFIXES)}."
        )
    if not path.parent.is_dir():
        raise SetupError(f"Cannot save {path.name}: the directory {path.parent} does not exist.")
    if find_spec("matplotlib") is None:
        raise SetupError("--plot requires matplotlib. Install it with: pip install matplotlib")


def save_plots(path: Path, reports: Mapping[str, Simulation]) -> None:
    """Save the regret and stopping curves of `reports`, labelled by their keys, to `path`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    regret_axes, stop_axes = figure.subplots(1, 2)
    for label, report in reports.items():
        curve = report.regret_curve
        decision_counts = [point.decisions for point in curve]
        (line,) = regret_axes.plot(decision_counts, [point.regret for point in curve], label=label)
        stop_percentages = [100 * point.stop_rate for point in curve]
        stop_axes.plot(decision_counts, stop_percentages, c=line.get_color())
    regret_axes.set(xscale="log", xlabel="Decisions", ylabel="Mean regret", title="Regret")
    stop_axes.set(xscale="log", xlabel="Samples", ylabel="Runs with a winner, %", ylim=(-2, 102))
    stop_axes.set_title("Samples to stop")
    for text in regret_axes.legend().get_texts():
        text.set_parse_math(False)
    figure.savefig(path)
