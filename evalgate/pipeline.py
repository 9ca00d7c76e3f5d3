"""The steps of a run, for the command line and the action alike.

suite -> plan -> conversations -> grades -> records -> decision -> outputs

`run_suite` goes as far as the records. Its caller then decides and writes the outputs with `write_report`.
"""

import time
from collections.abc import Sequence
from functools import lru_cache, partial

from evalgate.base.errors import Inconclusive, RunCancelled, RunError
from evalgate.baseline.baseline import Baseline
from evalgate.gate.basis import basis_of
from evalgate.gate.verdict import decide
from evalgate.producers.producer import RunContext
from evalgate.report.outputs import write_outputs
from evalgate.report.report import Report
from evalgate.run.event_loop import run_until_stopped
from evalgate.run.lost_tests import with_lost_tests
from evalgate.run.settings import Settings
from evalgate.run.setup import Setup, set_up
from evalgate.run.storage import open_store, seal, stop_for, write_final_plan
from evalgate.run.wiring import connect
from evalgate.store.folder import Store
from evalgate.store.images import IMAGES, read_images
from evalgate.suite.plan import planned_trials
from evalgate.suite.types import Suite


def run_suite(suite: Suite, baselines: Sequence[Baseline], settings: Settings) -> Store:
    """Runs a suite into its output folder. Raises RunError only for what leaves no records to speak of."""
    started = time.monotonic()
    setup = set_up(suite, baselines, settings)
    store = open_store(setup, settings)
    run = RunContext(setup.suite, store, settings.machine, started)
    redactor = settings.machine.console.redactor
    try:
        error = _check_judge_agreement(run, setup) or run_until_stopped(partial(_run_trials, run, setup, settings), run)
        seal(store, stop=stop_for(error, redactor), duration_s=round(time.monotonic() - started, 2))
        if not isinstance(error, RunCancelled):
            _report_to_mlflow(run)
    except KeyboardInterrupt:  # cancelled outside the event loop
        seal(store, stop=stop_for(RunCancelled("the run was cancelled"), redactor))
    except SystemExit:  # its code could be 0
        seal(store, stop=stop_for(Inconclusive("a task that an eval started called `sys.exit`"), redactor))
    return store


def _check_judge_agreement(run: RunContext, setup: Setup) -> RunError | None:
    """`min_kappa` is measured before any call to the agent."""
    if run.suite.gate.min_kappa is None:
        return None
    from evalgate.trust.calibration import why_checks_are_not_trusted

    return why_checks_are_not_trusted(run, setup.baselines, run.suite.gate.min_kappa)


async def _run_trials(run: RunContext, setup: Setup, settings: Settings) -> None:
    async with connect(run, setup) as producers:
        # Discover the cases that only another tool can name. From here on the plan does not change.
        discovery = await producers.discover()
        if setup.suite.external_suites:
            discovery = await with_lost_tests(discovery, producers, setup.baselines)
            write_final_plan(run.store, discovery.suite, setup.baselines, settings)
        if discovery.interruption:
            raise discovery.interruption
        planned = planned_trials(discovery.suite, settings.options.shard)

        # Get an answer to each trial, grade it and record it.
        if settings.options.resume:
            await producers.produce_rest(planned)
        else:
            await producers.produce(planned)

        # Compare with the baseline, for as long as the gate asks for more trials.
        while extra := producers.next_round(planned):
            await producers.produce(extra)
        for external in producers.external_suites.values():
            external.raise_objection()


def build_report(store: Store) -> Report:
    """Decides, from the records alone. Every output is drawn from what this gives."""
    read = lru_cache(maxsize=2)(store.read)  # a case's question and its failed checks come from one record
    basis = basis_of(store.manifest, store.evidence)
    images = partial(read_images, store.path(IMAGES))
    return Report(basis.manifest, decide(store.manifest, store.evidence), basis.evidence, read, images)


def write_report(store: Store) -> Report:
    """Writes every output. The same records always give the same bytes."""
    report = build_report(store)
    write_outputs(report, store.folder)
    return report


def _report_to_mlflow(run: RunContext) -> None:
    if run.suite.config.mlflow is None:
        return
    from evalgate.mlflow.reporter import report_to_mlflow

    if link := report_to_mlflow(run.suite.config.mlflow, build_report(run.store), run.runtime):
        run.store.update_presentation(links=(*run.store.manifest.presentation.links, link))
