"""A backend that reports only events, for tests of metrics, guardrails and aliases."""

from itertools import count

from tests.support.client import make_bernoulli_sampler

WINDOW = {"window_seconds": 100, "grace_seconds": 10}
PURCHASE = {"event": "purchase"} | WINDOW
REVENUE = {"type": "bounded", "low": 0, "high": 300, "aggregate": "sum", "event": "purchase"}
ERRORS = {"goal": "minimize", "default": 0, "event": "error"}


def send_event(api, unit, event="purchase", **fields):
    """Return each result's outcome or error code, by (experiment, metric)."""
    results = api.request_json("POST", "/events", {"unit": unit, "event": event} | fields)
    return {
        (result["experiment"], result["metric"]): result.get("outcome") or result["error"]["code"]
        for result in results["results"]
    }


def send_alias(api, unit, alias):
    return api.request_json("POST", "/aliases", {"unit": unit, "alias": alias})["outcome"]


def get_outcomes(api, metric=None, key="e"):
    """Return the outcome so far of each decision, for the reward or the named `metric`."""
    rows = api.export_rows(key)
    return [(row["metrics"][metric] if metric else row)["value"] for row in rows]


class Shop:
    """Visitors of experiment "e". `rates_by_event` gives each event's probability by arm."""

    def __init__(self, server, rng, **rates_by_event):
        self.server, self.rng, self.rates_by_event = server, rng, rates_by_event
        self.units_by_event = {event: [] for event in rates_by_event}
        self._unit_ids = count()

    def serve_visitors(self, visitor_count, seconds=111):
        """Enrol visitors, send their events, advance the clock, and return the choices."""
        api, units = self.server.api, [f"v{next(self._unit_ids)}" for _ in range(visitor_count)]
        choices, events = api.enrol_units(units), []
        for event, rates in self.rates_by_event.items():
            sample = make_bernoulli_sampler(self.rng, **rates)
            pairs = zip(units, choices, strict=True)
            event_units = [unit for unit, choice in pairs if sample(choice["arm"])]
            self.units_by_event[event] += event_units
            events += [
                {"unit": unit, "event": event, "value": 40, "event_id": f"{event}-{unit}"}
                for unit in event_units
            ]
        api.post_batch("/events/batch", events)
        self.server.advance_clock(seconds)
        return choices

    def run_until(self, predicate, visitor_count=300, max_round_count=60):
        """Serve visitors until `predicate` holds for the status, and return that status."""
        for _ in range(max_round_count):
            self.serve_visitors(visitor_count)
            if predicate(status := self.server.api.get_status()):
                return status
        raise AssertionError(f"the condition was not reached: {status}")
