"""The subprocess of `POST /simulations`: reads a study from stdin, writes its report to stdout."""

import json
import os
import sys
import time

from service.common import limits

TIMEOUT_EXIT_CODE = 3
NICENESS = 10
"""Gives about a tenth of a contended core. At 19, a simulation would starve and time out."""


def main() -> None:
    """Run one study. Exits with `TIMEOUT_EXIT_CODE` if it exceeds the simulation timeout."""
    if sys.platform != "win32":
        os.nice(NICENESS)
    deadline = time.monotonic() + limits.SIMULATION_TIMEOUT_SECONDS

    # These imports are slow, so they run after the priority is lowered.
    from policies.simulation.characteristics import compute_characteristics
    from service.simulations.study import Study

    def check_deadline(_completed_fraction: float) -> None:
        # The worker enforces its own timeout, so that it exits even if its parent was killed.
        if time.monotonic() > deadline:
            sys.exit(TIMEOUT_EXIT_CODE)

    study = Study.model_validate(json.load(sys.stdin.buffer))
    design = study.experiment.build_design()
    report = (
        compute_characteristics(design, study, check_deadline)
        if design.trial_procedure
        else study.run_simulation(check_deadline)
    )
    sys.stdout.write(report.model_dump_json())


if __name__ == "__main__":
    main()
