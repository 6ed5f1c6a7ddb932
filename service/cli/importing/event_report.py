"""Report the results of an event import."""

from collections import Counter, defaultdict

import typer

from service.cli.importing.import_file import (
    REFUSED,
    RowResult,
    format_outcome_counts,
    parse_outcome,
)

MAX_LISTED_EVENTS = 5


class EventReport:
    """Prints each refusal by line number, and counts everything else for a summary.

    A target is the reward or one metric of an experiment. A backend's file normally has many events
    outside a target's window, so those are reported once for each target and cause.
    """

    def __init__(self) -> None:
        self.has_refusals = False
        self._refused_row_count = 0
        self._matched_counts_by_event = Counter[str]()
        self._unmatched_counts_by_event = Counter[str]()
        self._outcome_counts_by_target = defaultdict[str, Counter[str]](Counter)
        self._notice_counts = Counter[str]()
        self._first_line_numbers: dict[str, int] = {}

    def add_row(self, row: RowResult) -> None:
        """Count the results of `row`, and print its refusals to stderr."""
        if "error" in row.result:
            self._refused_row_count += 1
            self._print_refusal(row.line_number, row.result["error"]["detail"])
            return
        event, results = row.request["event"], row.result["results"]
        (self._matched_counts_by_event if results else self._unmatched_counts_by_event)[event] += 1
        if results and "value" not in row.request:
            self._add_notice(row.line_number, f"{event!r} has no value, so it counts as 1")
        for result in results:
            target = result["experiment"]
            if result["metric"] is not None:
                target += f", metric {result['metric']}"
            outcome, detail = parse_outcome(result)
            self._outcome_counts_by_target[target][outcome] += 1
            if outcome == REFUSED:
                self._print_refusal(row.line_number, f"{target}: {detail}")
            elif detail:
                self._add_notice(row.line_number, f"{outcome}: {target}: {detail}")

    def print_summary(self) -> None:
        """Print the notices to stderr, and the counts of rows and of outcomes to stdout."""
        for notice, count in self._notice_counts.items():
            others = f" and {count - 1:,} more" if count > 1 else ""
            typer.echo(f"Line {self._first_line_numbers[notice]}{others}: {notice}", err=True)
        self._print_unmatched_events()
        typer.echo(
            f"Rows: {self._matched_counts_by_event.total():,} matched, "
            f"{self._unmatched_counts_by_event.total():,} matched no experiment, "
            f"{self._refused_row_count:,} refused"
        )
        for target, outcome_counts in sorted(self._outcome_counts_by_target.items()):
            typer.echo(f"{target}: {format_outcome_counts(outcome_counts)}")

    def _add_notice(self, line_number: int, notice: str) -> None:
        self._notice_counts[notice] += 1
        self._first_line_numbers.setdefault(notice, line_number)

    def _print_refusal(self, line_number: int, detail: str) -> None:
        self.has_refusals = True
        typer.echo(f"Line {line_number}: {REFUSED}: {detail}", err=True)

    def _print_unmatched_events(self) -> None:
        """An event of which no row matched is probably misspelled."""
        events = [
            f"{event!r} ({count:,})"
            for event, count in self._unmatched_counts_by_event.most_common()
            if event not in self._matched_counts_by_event
        ]
        if len(events) > MAX_LISTED_EVENTS:
            events[MAX_LISTED_EVENTS:] = [f"and {len(events) - MAX_LISTED_EVENTS:,} more"]
        if events:
            typer.echo(
                f"No row matched for these events: {', '.join(events)}. Check their spelling, "
                "and that their units are enrolled.",
                err=True,
            )
