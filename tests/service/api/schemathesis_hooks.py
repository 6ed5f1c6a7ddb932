"""A Schemathesis check that repeats each generated request against a second server.

Generating a request costs several times as much as serving it, so one run covers both databases.
"""

import os

import schemathesis
from schemathesis.checks import CHECKS


@schemathesis.check
def mirror_conformance(_context, response, case):
    """Send `case` to MIRROR_URL, and apply the comma-separated MIRROR_CHECKS to its response."""
    case.call_and_validate(
        base_url=os.environ["MIRROR_URL"],
        headers={"X-API-Key": response.request.headers["X-API-Key"]},
        checks=CHECKS.get_by_names(os.environ["MIRROR_CHECKS"].split(",")),
    )
