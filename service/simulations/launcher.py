"""Run studies one at a time in a subprocess, so that they do not delay /choose."""

import asyncio
import sys
from asyncio.subprocess import PIPE

from policies.simulation.metric_scenarios import list_simulated_metrics
from service.common import limits
from service.common.errors import Problem, build_overloaded_error
from service.simulations import worker
from service.simulations.study import Study

MAX_QUEUED_STUDIES = 4


class SimulationLauncher:
    """Runs one study at a time, and queues up to `MAX_QUEUED_STUDIES` more."""

    def __init__(self) -> None:
        self._run_lock = asyncio.Lock()
        self._active_count = 0
        """The number of studies that are running or queued."""

    async def run_study(self, study: Study, study_json: bytes) -> bytes:
        """Simulate `study`, whose serialized form is `study_json`, and return the report as JSON.

        Cancellation kills the subprocess. Raises `Problem` if the study exceeds a size or time
        limit, or if the queue is full.
        """
        _validate_size(study)
        if self._active_count > MAX_QUEUED_STUDIES:
            raise build_overloaded_error()
        self._active_count += 1
        try:
            async with self._run_lock:
                return await _run_worker(study_json)
        finally:
            self._active_count -= 1


async def _run_worker(study_json: bytes) -> bytes:
    # -P prevents modules in the working directory from shadowing the installed packages.
    command = (sys.executable, "-P", "-m", worker.__name__)
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    try:
        report_json, _ = await process.communicate(study_json)
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode == worker.TIMEOUT_EXIT_CODE:
        raise _build_too_large_error(
            f"The simulation did not finish in {limits.SIMULATION_TIMEOUT_SECONDS} seconds"
        )
    if process.returncode:
        raise Problem(
            500, "internal_error", "The simulation failed. `armwise simulate` shows the cause."
        )
    return report_json


def _validate_size(study: Study) -> None:
    design = study.experiment.build_design()
    metrics = [metric.design for metric in list_simulated_metrics(design, study)]
    cell_count = study.runs * design.arm_count * (1 + len(metrics))
    metric_factor = " × (1 + metrics)" if metrics else ""
    sizes = [(f"runs × arms{metric_factor}", cell_count, limits.MAX_SIMULATED_ARMS)]
    if design.has_sequential_stopping:
        sizes.append(("runs × arms²", study.runs * design.arm_count**2, limits.MAX_SIMULATED_PAIRS))
    # Only Bernoulli outcomes are always drawn as counts.
    series_count = sum(series.reward.type != "bernoulli" for series in (design, *metrics))
    outcome_count = max(study.runs, 100) * study.horizon * series_count
    series_factor = " × metrics that are not bernoulli, the reward included" if metrics else ""
    expression = f"runs (at least 100) × horizon{series_factor}"
    sizes.append((expression, outcome_count, limits.MAX_SIMULATED_OUTCOMES))
    for expression, size, max_size in sizes:
        if size > max_size:
            raise _build_too_large_error(f"{expression} is {size:,}; expected at most {max_size:,}")


def _build_too_large_error(cause: str) -> Problem:
    return Problem(
        422,
        "simulation_too_large",
        f"{cause}. Reduce its size, or save this body to a file and run `armwise simulate FILE`.",
    )
