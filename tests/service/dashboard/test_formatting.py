"""Values that the dashboard derives from a status document."""

import pytest

from service.dashboard.formatting import find_leading_arm, format_headline
from service.schemas.responses import StatusDocument
from tests.support.guardrails import run_guardrail_breach
from tests.support.rollout import DAY, serve_new_units


def test_arm_without_outcomes_is_not_the_leading_arm(shared_api):
    shared_api.create_experiment()
    choice = shared_api.choose_arm()
    shared_api.send_reward(choice, 0)
    status = StatusDocument.model_validate(shared_api.get_status())
    assert find_leading_arm(status).name == choice["arm"]


def test_pages_show_metrics_blocked_arms_and_guardrail_result(shared_api):
    run_guardrail_breach(shared_api, "blocked", "ac", stopping={})
    status = StatusDocument.model_validate(shared_api.get_status("blocked"))
    assert status.result.reason == "guardrail"
    assert "guardrail" in format_headline(status)
    html = shared_api.get("/view/blocked").raise_for_status().text
    for fragment in ('class="badge blocked"', 'class="badge breached"', "/events"):
        assert fragment in html
    assert "errors: guardrail breached" in shared_api.get("/").text


@pytest.mark.parametrize("min_duration", [None, DAY])
@pytest.mark.parametrize(
    ("objective", "better_arm", "expected_text"),
    [
        ("superiority", "a", "no arm beats the control by more than 10%"),
        ("non_inferiority", "a", "every other arm trails the control by more than 10%"),
        ("non_inferiority", "b", "b does not trail the control by more than 10%"),
    ],
)
def test_headline_states_a_given_or_earned_verdict(
    shared_api, objective, better_arm, expected_text, min_duration
):
    key = f"{objective}-{better_arm}-{min_duration or 0}"
    stopping = {"relative_tolerance": 0.1, "min_duration_seconds": min_duration}
    shared_api.create_experiment(
        key, policy="uniform", stopping=stopping | {"objective": objective}
    )
    serve_new_units(shared_api, 100, lambda arm: int(arm == better_arm), key)
    status = StatusDocument.model_validate(shared_api.get_status(key))
    assert (status.result is None) == bool(min_duration)
    assert expected_text in format_headline(status)
