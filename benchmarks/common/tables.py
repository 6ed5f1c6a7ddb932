"""Markdown tables on standard output, and the formats of their cells."""

from collections.abc import Sequence
from statistics import geometric_mean

from policies.simulation.spread import Spread


def print_header(*titles: str) -> None:
    """Start a table. Every column but the first is right-aligned."""
    print()
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def print_row(*cells: object) -> None:
    """Print one row, and flush it, since the next may take minutes."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def format_mean(spread: Spread) -> str:
    """Return "mean ± standard error", with fewer decimals for a larger mean."""
    decimals = 0 if spread.mean >= 1_000 else 1 if spread.mean >= 20 else 2
    return f"{spread.mean:,.{decimals}f} ± {spread.standard_error:,.{decimals}f}"


def format_mean_ratio(pairs: Sequence[tuple[float, float]]) -> str:
    """Return the geometric mean of the ratios of (numerator, denominator) `pairs`."""
    ratios = [numerator / denominator for numerator, denominator in pairs]
    return f"{geometric_mean(ratios):.3f}"
