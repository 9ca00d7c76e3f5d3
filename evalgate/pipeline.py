"""The steps that both fronts put together: suite -> attempts -> report -> outputs."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evalgate.errors import CannotWrite, RunError, UsageError
from evalgate.gate.verdict import decide
from evalgate.model import EXIT_CODES, Stop
from evalgate.report.outputs import template_digests, write_outputs
from evalgate.report.report import Report
from evalgate.run.engine import Engine
from evalgate.run.merge import merge_legs
from evalgate.run.plan import bare_manifest, manifest_for
from evalgate.run.resume import resumed
from evalgate.run.services import Services
from evalgate.run.store import MANIFEST, Store
from evalgate.settings import Settings
from evalgate.suite.model import Suite
from evalgate.values import counted


def run_suite(suite: Suite, settings: Settings) -> Store:
    """Run a suite into its output folder. Raises RunError only for what leaves no records to speak of."""
    started = time.monotonic()
    for name in suite.targets_without_url:
        raise UsageError(f"{suite.path}: target `{name}` has no URL. Set its `url`, or pass `--url`.")
    for warning in (*suite.advice, *suite.notes):
        settings.console.warn(warning)
    if suite.uses_foundry:
        from evalgate.foundry.service import with_pinned_agents

        suite = with_pinned_agents(suite, settings)
    store = _store_for(suite, settings)
    try:
        stop = asyncio.run(Engine(Services(suite, settings, store, started)).run())
        _seal(store, stop=_redacted(stop, settings), duration_s=round(time.monotonic() - started, 2))
        if suite.config.mlflow and not (stop and stop.cancelled):
            from evalgate.publish.mlflow import report_to_mlflow

            if link := report_to_mlflow(suite.config.mlflow, report_of(store), settings):
                store.amend(links=(*store.manifest.links, link))
    except KeyboardInterrupt:  # a signal that the engine was not there to take
        _seal(store, stop=Stop(verdict="inconclusive", message="the run was cancelled", cancelled=True))
    return store


def _store_for(suite: Suite, settings: Settings) -> Store:
    options, manifest = settings.options, manifest_for(suite, settings)
    baseline = None
    if options.baseline:
        from evalgate.run.baseline import StoredBaseline

        baseline = StoredBaseline(options.baseline)
        manifest = baseline.named_in(manifest)
    store = (options.resume and resumed(options.out_path, manifest)) or Store.create(options.out_path, manifest)
    if baseline:
        baseline.copy_into(store)
    return store


def stopped(error: RunError, settings: Settings) -> Store:
    """The store of a run that could not start, so that no earlier run's verdict stands in for it."""
    options = settings.options
    manifest = bare_manifest(settings).model_copy(update={"stop": _redacted(error.stop, settings)})
    # Records that the user means to resume stay where they are.
    keeping = (options.resume or isinstance(error, CannotWrite)) and (options.out_path / MANIFEST).exists()
    store = Store.create(options.out_path / "refused" if keeping else options.out_path, manifest)
    _seal(store)
    return store


def record_refusal(error: RunError, settings: Settings) -> None:
    """As `stopped` and `draw`, for a front that shows the error itself even if nothing can be written."""
    with suppress(RunError):
        draw(stopped(error, settings))


def merge(folders: Sequence[Path], out: Path) -> Store:
    store = merge_legs(folders, out)
    _seal(store)
    return store


def report_of(store: Store) -> Report:
    return Report(store.manifest, decide(store.manifest, store.evidence), store.evidence, store.read)


def draw(store: Store) -> Report:
    """Decide, and write every output. The same records always give the same bytes."""
    report = report_of(store)
    write_outputs(report, store.folder)
    return report


def is_finished_leg(store: Store) -> bool:
    """A leg's job is to store its records. It exits 0, and only the merge gives a verdict."""
    stop = store.manifest.stop
    return store.manifest.shard is not None and not (stop and stop.verdict == "invalid")


def describe_leg(store: Store) -> str:
    shard, stop = store.manifest.shard, store.manifest.stop
    cases = counted(sum(1 for _ in store.evidence.cases()), "case")
    early = f" It ended early: {stop.message}." if stop else ""
    which = f"Shard {shard.index}/{shard.count}" if shard else "The run"
    return f"{which} stored the records of {cases} in {store.folder}; the merge gives the verdict.{early}"


def exit_code(report: Report) -> int:
    return EXIT_CODES[report.decision.verdict]


def _seal(store: Store, **changes: object) -> None:
    store.seal(template_digests=template_digests(store.manifest), **changes)


def _redacted(stop: Stop | None, settings: Settings) -> Stop | None:
    return stop and stop.model_copy(update={"message": settings.console.redactor.text(stop.message)})
