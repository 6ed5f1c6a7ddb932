"""The dashboard pages, driven by Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.client import ADMIN_KEY, make_bernoulli_sampler
from tests.support.programs import find_program
from tests.support.rollout import WINNING_VALUES, serve_new_units
from tests.support.server import InProcessServer
from tests.support.trial import TrialDriver

LOOPBACK_ONLY_FLAG = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=find_program("chromium"), args=[LOOPBACK_ONLY_FLAG]
        )


@pytest.fixture
def server(sqlite_url):
    with InProcessServer(sqlite_url) as server:
        yield server


@pytest.fixture
def page(browser, server):
    """A page that fails the test on a script error or a Content Security Policy violation."""
    page, errors = browser.new_page(base_url=server.address), []

    def record_policy_violation(message):
        if "Content Security" in message.text:
            errors.append(message.text)

    page.on("pageerror", errors.append)
    page.on("console", record_policy_violation)
    yield page
    page.close()
    assert errors == []


def sign_in(page, key):
    page.goto("/")
    page.get_by_label("Key").fill(key)
    page.keyboard.press("Enter")
    page.wait_for_url("/")


def test_experiment_lifecycle_from_sign_in_link_to_sign_out(page, server, rng):
    api = server.api
    page.goto(api.request_json("POST", "/sign-in/links")["path"])
    expect(page.get_by_text("No experiments yet")).to_be_visible()
    page.get_by_role("link", name="New experiment").click()
    page.get_by_label("Key").fill("e")
    page.get_by_label("Arms").fill("a\na")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_role("alert")).to_contain_text("'a'")
    page.get_by_label("Arms").fill("a\n<b>größe")
    # The simulation's process has a low priority, so on a busy machine it needs a long timeout.
    forecast_pattern = re.compile(r"end within \d+ days")
    expect(page.locator("#preview")).to_contain_text(forecast_pattern, timeout=120_000)
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_text(f"{server.address}/choose")).to_be_visible()

    page.get_by_role("button", name="Pause").click()
    page.get_by_role("button", name="Resume").click()
    page.get_by_role("button", name="Add an arm").click()
    page.get_by_label("Name").fill("c")
    page.keyboard.press("Enter")
    expect(page.get_by_role("rowheader")).to_have_text(["a", "<b>größe", "c"])
    for _ in range(3):
        api.send_rewards(api.choose_arms(80), lambda _arm: rng.randint(0, 1))
        server.run_monitor()
    expect(page.locator(".headline")).to_contain_text("leads so far")
    expect(page.locator("canvas")).to_have_count(3)

    page.get_by_role("button", name="Stop", exact=True).click()
    page.get_by_label("Then serve").select_option("<b>größe")
    page.get_by_role("button", name="Stop for good").click()
    expect(page.locator(".headline")).to_contain_text("<b>größe was named the winner")
    api.request_json("PATCH", "/experiments/e", {"serve": "c"})
    expect(page.get_by_text("Everyone now gets c.")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    assert len(download.value.path().read_text().splitlines()) == 241

    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 360)
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("/sign-in")


def test_admin_serves_a_notified_result_and_ends_its_holdback(page, server):
    api, stopping = server.api, {"action": "notify", "holdback": 0.2}
    api.create_experiment(policy="uniform", stopping=stopping, traffic=0.5, layer="home")
    serve_new_units(api, 120, WINNING_VALUES)
    sign_in(page, ADMIN_KEY)
    expect(page.get_by_text("waits for an admin")).to_be_visible()
    page.goto("/view/e")
    expect(page.get_by_text("50% of units, in the layer home")).to_be_visible()

    page.get_by_role("button", name="Serve an arm").click()
    page.get_by_role("button", name="Serve", exact=True).click()
    expect(page.get_by_text("New units get a (10%) or b (90%).")).to_be_visible()
    page.get_by_role("button", name="End the holdback").click()
    page.get_by_role("button", name="End it").click()

    expect(page.locator("#holdback .badge")).to_have_text("ended")
    assert api.get_arm_values("allocation") == [0, 1]


def test_pages_enforce_roles_and_blinding(page, server, rng):
    api = server.api
    trial = TrialDriver(api, "t", arms=("zz-placebo", "zz-drug"))
    trial.run_until_stopped({"zz-placebo": 0, "zz-drug": 1}.get)
    api.create_experiment(policy="uniform")
    api.run_until_stopped(make_bernoulli_sampler(rng, a=0, b=1))
    read_key = api.request_json("POST", "/keys", {"name": "reader", "role": "read"})
    for key in (ADMIN_KEY, read_key["key"]):
        page.context.clear_cookies()
        sign_in(page, key)
        expect(page.get_by_text("b won")).to_be_visible()
        for path in ("/", "/view/t"):
            assert "zz-" not in page.goto(path).text()
    assert page.goto("/new").status == 403
    assert page.goto("/view/absent").status == 404
    api.delete(f"/keys/{read_key['id']}")
    assert page.goto("/").url.endswith("/sign-in")

    sign_in(page, trial.creation_response["custodian_key"])
    page.goto("/view/t")
    expect(page.locator(".headline")).to_contain_text("zz-drug")
    expect(page.get_by_role("heading", name="Final analysis")).to_be_visible()
    assert page.goto("/view/e").status == 403
