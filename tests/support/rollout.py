"""Steps that the tests of ramps, layers, durations and holdbacks share."""

from datetime import datetime

from service.common.timestamps import SECOND, to_microseconds

DAY = 86_400
UNITS = [f"u{index}" for index in range(600)]
WINNING_VALUES = {"a": 0, "b": 1}.get
"""Rewards under which arm b wins within 100 decisions."""


def edit_experiment(api, key="e", **fields):
    return api.request_json("PATCH", f"/experiments/{key}", fields)


def find_enrolled(api, key="e", units=UNITS):
    """Request an arm for each of `units`, and return the arms of the enrolled ones by unit."""
    choices = zip(units, api.enrol_units(units, key), strict=True)
    return {
        unit: choice["arm"]
        for unit, choice in choices
        if choice["reason"] in ("assigned", "repeat")
    }


def serve_new_units(api, unit_count, value, key="e"):
    """Request arms for new units, reward them with `value`, and return their choices by unit."""
    decision_count = api.get_totals(key)["decisions"]
    units = [f"new-{decision_count}-{index}" for index in range(unit_count)]
    choices = api.enrol_units(units, key)
    api.send_rewards(choices, value)
    return dict(zip(units, choices, strict=True))


def get_verdict(api, key="e"):
    """Return the result's reason and winner, or None if there is no result."""
    result = api.get_status(key)["result"]
    return result and (result["reason"], result["winner"])


def get_wait(server):
    """Return the reason, the metric and the seconds until the end of the wait, if there is one."""
    if (wait := server.api.get_status()["progress"]["waiting_for"]) is None:
        return None
    until = wait["until"] and to_microseconds(datetime.fromisoformat(wait["until"]))
    return wait["reason"], wait["metric"], until and (until - server.now) / SECOND


def run_contradicted_holdback(api, key="e"):
    """Create the experiment `key`, in which b wins and its holdback then shows b to be worse."""
    api.create_experiment(key, policy="uniform", stopping={"holdback": 0.8})
    serve_new_units(api, 60, WINNING_VALUES, key)
    serve_new_units(api, 150, lambda arm: int(arm == "a"), key)


def summarize_choices(choices):
    """Return the distinct pairs of arm and reason in `choices`."""
    return {(choice["arm"], choice["reason"]) for choice in choices}
