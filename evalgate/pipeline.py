"""Wires the seams into the steps that both fronts take: suite -> conversations -> grades -> records -> outputs."""

import asyncio
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, chdir, suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from evalgate.base.errors import CannotWrite, RunError, UsageError, writing
from evalgate.base.git import has_changes
from evalgate.base.records import EXIT_CODES, Attempt, Manifest, Stop
from evalgate.base.text import counted
from evalgate.checks.check import GraderName
from evalgate.config.options import Options
from evalgate.config.settings import Settings
from evalgate.foundry.usage import on_foundry, uses_foundry
from evalgate.gate.agreement import distrust
from evalgate.gate.verdict import decide
from evalgate.net.urls import is_loopback
from evalgate.python.discovery import python_evals
from evalgate.python.functions import team_functions
from evalgate.python.output import prints_through
from evalgate.python.script import interrupting_blocked
from evalgate.report.comment import check_template
from evalgate.report.outputs import template_digests, write_outputs
from evalgate.report.report import Report
from evalgate.run.context import RunContext
from evalgate.run.engine import Engine, Producer, until_stopped
from evalgate.run.graders import Grader, Graders, Judge, TeamCode
from evalgate.run.plan import Job, bare_manifest, manifest_for
from evalgate.run.ref_side import start_ref_side
from evalgate.run.regrade import StoredConversations
from evalgate.run.server import running
from evalgate.run.similarity import Similarity
from evalgate.run.workers import Workers
from evalgate.store.baseline import StoredBaseline
from evalgate.store.folder import MANIFEST, Store, remove_outputs
from evalgate.store.merge import merge_legs
from evalgate.store.resume import resumable, resume, with_known_cases
from evalgate.suite.addresses import without_self_baselines
from evalgate.suite.config_file import read_document
from evalgate.suite.load import load_suite
from evalgate.suite.selection import selected
from evalgate.suite.types import Eval, Suite
from evalgate.targets.agent import Agent
from evalgate.targets.model_client import ModelClient, client_for
from evalgate.targets.target import Target

if TYPE_CHECKING:
    from evalgate.foundry.service import Foundry
    from evalgate.trust.given import Given

    Answers = StoredConversations | Given  # they stand in for the agent


def with_last_failures(settings: Settings) -> Settings:
    """For `failed`. It is read before the folder is used again."""
    if not settings.options.failed:
        return settings
    if (last := resumable(settings.options.out_path)) is None:
        raise UsageError(
            f"{settings.options.out_path}: holds no run whose failures could run again. Run without `--failed`."
        )
    cases = decide(last.manifest, last.evidence).cases
    failures = frozenset(case.id for case in cases if case.disposition not in ("passed", "skipped"))
    return replace(settings, last_failures=failures)


def load(settings: Settings, *, offline: bool = False) -> Suite:
    """Raises UsageError for every mistake that can be found without a call. `offline` leaves remote tables unread."""
    document = read_document(settings)
    if "evals" not in document.value and document.value.keys() & {"version", "data", "evaluators"}:
        from evalgate.importers.translate import translate

        document = translate(document, settings)
    suite = load_suite(document, settings, [python_evals], team_functions, offline=offline)
    if suite.config.report.template:
        check_template(suite.comment_template or "", suite.path.parent / suite.config.report.template)
    if suite.harnessed and not settings.only_grading:
        from evalgate.harnesses.validation import require_tools

        require_tools(suite, settings)
    if uses_foundry(suite, settings):
        from evalgate.foundry.validation import validated

        suite = validated(suite, settings, document)
    return suite


def run_suite(suite: Suite, settings: Settings) -> Store:
    """Run a suite into its output folder. Raises RunError only for what leaves no records to speak of."""
    started, options = time.monotonic(), settings.options
    stored = StoredConversations(options.regrade) if options.regrade else None
    resuming = resumable(options.out_path) if options.resume else None
    suite = _settled(suite, settings, stored, resuming)
    for warning in (*suite.advice, *suite.notes):
        settings.console.warn(warning)
    baseline = StoredBaseline(options.baseline) if options.baseline else None
    manifest = _manifest(suite, settings, baseline)
    manifest = stored.named_in(manifest) if stored else manifest
    store = resume(resuming, manifest) if resuming else Store.create(options.out_path, manifest)
    if baseline:
        baseline.copy_into(store)
    if stored:
        stored.make_way_for(store)
    try:
        run = RunContext(suite, settings, store, started)
        stop = _distrust(run, baseline) or _run(run, stored, partial(_replan, run, baseline))
        _seal(store, stop=_redacted(stop, settings), duration_s=round(time.monotonic() - started, 2))
        if suite.config.mlflow and not (stop and stop.cancelled):
            from evalgate.mlflow.reporter import report_to_mlflow

            if link := report_to_mlflow(suite.config.mlflow, report_of(store), run.runtime):
                store.amend(links=(*store.manifest.links, link))
    except KeyboardInterrupt:  # cancelled while the engine was not there to hear it
        _seal(store, stop=Stop(verdict="inconclusive", message="the run was cancelled", cancelled=True))
    except SystemExit:  # its code could be 0
        _seal(store, stop=Stop(verdict="inconclusive", message="a task that an eval started called `sys.exit`"))
    return store


def _run(
    run: RunContext, answers: "Answers | None", replan: Callable[[Eval], None], *, models: bool = True
) -> Stop | None:
    with chdir(Path.cwd()):  # an eval may leave it
        return asyncio.run(until_stopped(partial(_carry_out, run, answers, replan, models), run))


def _distrust(run: RunContext, baseline: StoredBaseline | None) -> Stop | None:
    """Why `min_kappa` allows no verdict. It is asked before any call to the agent."""
    if (least := run.suite.gate.min_kappa) is None:
        return None
    from evalgate.trust.calibration import calibrate

    manifest, known = run.store.manifest, baseline.agreement if baseline else ()
    try:
        grade = partial(grade_given, settings=run.settings)
        tables = calibrate(run.suite, manifest.judges, grade, [*known, *manifest.agreement.values()]).tables
    except RunError as error:
        return error.stop
    run.store.amend(agreement=tables)
    cause = next(distrust(tables, least), None)
    return Stop(verdict="inconclusive", message=cause) if cause else None


def grade_given(given: "Given", settings: Settings) -> Iterator[Attempt]:
    """In a folder of its own, which is gone once its records are read."""
    own = settings.options
    options = Options(config=own.config, foundry_endpoint=own.foundry_endpoint, judge_deployment=own.judge_deployment)
    settings = replace(settings, options=options, only_grading=True, baseline_tree=None)
    with tempfile.TemporaryDirectory(prefix="evalgate-") as folder:
        store = Store.create(Path(folder), manifest_for(given.suite, settings))
        run = RunContext(given.suite, settings, store, time.monotonic())
        stop = _run(run, given, lambda _: None, models=given.with_models)
        try:
            if stop and stop.cancelled:
                raise KeyboardInterrupt
            if stop and stop.verdict == "invalid":
                raise UsageError(stop.message)
            if stop:
                settings.console.warn(stop.message.partition(". Once it is back")[0])
            keys = (key for each in store.manifest.evals for key in product(each.cases, each.targets))
            yield from (store.read(tries[-1].id) for key in keys if (tries := store.evidence.tries(key)))
        finally:
            store.seal()


def _settled(suite: Suite, settings: Settings, stored: StoredConversations | None, resuming: Store | None) -> Suite:
    """The suite with all that depends on which deployments and which earlier records this run has."""
    if stored:
        suite = stored.fitted(suite)
    elif unplaced := [name for name in suite.targets_without_url if not suite.targets[name].stands_in_for]:
        raise UsageError(f"{suite.path}: target `{unplaced[0]}` has no URL. Set its `url`, or pass `--url`.")
    if uses_foundry(suite, settings):
        from evalgate.foundry.versions import with_pinned_agents

        earlier = stored or resuming
        suite = with_pinned_agents(suite, settings, earlier.manifest if earlier else None)
    if suite.harnessed:
        from evalgate.harnesses.validation import with_urls_checked

        suite = with_urls_checked(suite)
    if resuming and has_changes(suite.path.parent):
        note = "The work tree has uncommitted changes, so the answers that `--resume` keeps may be of other code."
        suite = replace(suite, notes=(*suite.notes, note))
    return without_self_baselines(suite)


async def _carry_out(run: RunContext, stored: "Answers | None", replan: Callable[[Eval], None], models: bool) -> None:
    """Gives each seam its implementations, and runs the engine on them."""
    suite, settings = run.suite, run.settings
    async with AsyncExitStack() as stack:
        if any(eval_.scripted or eval_.functions for eval_ in suite.evals):
            stack.enter_context(prints_through(settings.console, private=run.store.manifest.private))
            stack.enter_context(interrupting_blocked(lambda: run.seconds_left < 0 or bool(settings.cancellation.cause)))
        await stack.enter_async_context(run.progress.showing())
        if suite.config.server:
            await stack.enter_async_context(
                running(suite.config.server, run.runtime.folder, settings, private=run.runtime.private)
            )
        foundry = None
        if models and uses_foundry(suite, settings):
            from evalgate.foundry.service import Foundry

            foundry = await stack.enter_async_context(Foundry(run))
        graders = await _graders(run, foundry, stack) if models else Graders({"code": TeamCode()})
        agent_for = partial(stored.agent_for, run.runtime) if stored else await _agents(run, foundry, stack)
        workers = Workers(run, graders, agent_for)
        in_cloud = [name for name, target in suite.called_targets.items() if target.in_cloud and not stored]
        by_target: dict[str, Producer] = {}
        if foundry and in_cloud:
            by_target = dict.fromkeys(in_cloud, await foundry.cloud_runs(graders))
        by_eval = await _harnesses(run, replan, stack)

        def producer_for(job: Job) -> Producer:
            return by_eval.get(job.eval.id) or by_target.get(job.target.name, workers)

        await Engine(run, graders, producer_for, partial(Workers, run, graders)).carry_out()


async def _harnesses(run: RunContext, replan: Callable[[Eval], None], stack: AsyncExitStack) -> dict[str, Producer]:
    """Each has had its first run, which names its cases."""
    producers: dict[str, Producer] = {}
    for eval_ in run.suite.harnessed:
        from evalgate.harnesses.producer import HarnessRuns

        producers[eval_.id] = producer = await stack.enter_async_context(aclosing(HarnessRuns(run, eval_)))
        await producer.first_run(replan)
    return producers


async def _agents(run: RunContext, foundry: "Foundry | None", stack: AsyncExitStack) -> Callable[[Job], Agent]:
    suite = run.suite

    def connected(target: Target) -> Agent:
        started_here = bool(suite.config.server or suite.baseline_server) and is_loopback(target.config.url)
        runtime = replace(run.runtime, folder=target.folder.absolute(), direct=started_here)
        agent = foundry.agent(target) if foundry and on_foundry(target) else target.protocol.connect(runtime)
        stack.push_async_callback(agent.aclose)
        return agent

    sides = {"head": suite.targets, "baseline": suite.baseline_targets}
    agents = {
        side: {name: connected(targets[name]) for name in suite.called_targets if name in targets}
        for side, targets in sides.items()
    }
    await start_ref_side(run, agents["baseline"], stack)
    return lambda job: agents[job.side][job.target.name]


async def _graders(run: RunContext, foundry: "Foundry | None", stack: AsyncExitStack) -> Graders:
    graders: dict[GraderName, Grader] = {"code": TeamCode()}
    judge = run.suite.config.judge
    model = ModelClient.at_url(judge, run.runtime) if judge and judge.url else foundry and foundry.judge_model()
    if model:
        stack.push_async_callback(model.aclose)
        graders["judge"] = Judge(model)
    if foundry and run.suite.uses("evaluator"):
        graders["evaluator"] = await foundry.evaluators()
    if (embeddings := run.suite.config.embeddings) and embeddings.url:
        client = await stack.enter_async_context(aclosing(client_for(embeddings, run.runtime, "/embeddings")))
        graders["embeddings"] = Similarity(embeddings, client)
    return Graders(graders, model or None)


def _manifest(suite: Suite, settings: Settings, baseline: StoredBaseline | None) -> Manifest:
    manifest = manifest_for(suite, settings)
    # Also where the live one is not to be had: the stored one was asked to excuse nothing.
    as_guide = settings.options.names_live_baseline or bool(suite.baseline_targets)
    return baseline.named_in(manifest, suite, as_guide=as_guide) if baseline else manifest


def _replan(run: RunContext, baseline: StoredBaseline | None, planned: Eval) -> None:
    """Puts an eval whose cases are now known in the place of its stand-in."""
    evals = tuple(planned if eval_.id == planned.id else eval_ for eval_ in run.suite.evals)
    run.suite = selected(replace(run.suite, evals=evals), run.settings)
    manifest = _manifest(run.suite, run.settings, baseline)
    evals_now = with_known_cases(run.store, manifest)
    run.store.amend(evals=evals_now, targets=manifest.targets, baseline=manifest.baseline, guide=manifest.guide)
    if baseline:
        baseline.copy_into(run.store)


def stopped(error: RunError, settings: Settings) -> Store:
    """The store of a run that could not start, so that no earlier run's verdict stands in for it."""
    options = settings.options
    manifest = bare_manifest(settings).model_copy(update={"stop": _redacted(error.stop, settings)})
    # Records that the user means to resume or regrade stay where they are, though their verdict does not.
    needed = options.resume or (options.regrade and options.regrade.resolve() == options.out_path.resolve())
    keeping = (needed or isinstance(error, CannotWrite)) and (options.out_path / MANIFEST).exists()
    if keeping:
        with writing(options.out_path):
            remove_outputs(options.out_path)
    store = Store.create(options.out_path / "refused" if keeping else options.out_path, manifest)
    _seal(store)
    return store


def record_refusal(error: RunError, settings: Settings) -> None:
    """As `stopped` and `draw`, for a front that shows the error itself even if nothing can be written."""
    with suppress(RunError):
        draw(stopped(error, settings))


def withdraw_verdict(error: RunError, settings: Settings) -> None:
    """As `record_refusal`, but only where an earlier run's verdict would stand for this one."""
    if (settings.options.out_path / "results.json").exists():
        record_refusal(error, settings)


def merge(folders: Sequence[Path], out: Path) -> Store:
    store = merge_legs(folders, out)
    _seal(store)
    return store


def report_of(store: Store) -> Report:
    read = lru_cache(maxsize=2)(store.read)  # a case's question and its failed checks come from one record
    return Report(store.manifest, decide(store.manifest, store.evidence), store.evidence, read)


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
