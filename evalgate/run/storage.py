"""A run's output folder, from its first manifest to its seal. A run that could not start gets one too."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import CannotWrite, RunCancelled, RunError, writing
from evalgate.base.manifest import Execution, Manifest, Plan, Presentation, Stop
from evalgate.base.outcome import now
from evalgate.base.redaction import Redactor
from evalgate.baseline.baseline import Baseline
from evalgate.report.outputs import template_digests
from evalgate.run.settings import Settings
from evalgate.run.setup import Setup
from evalgate.run.work_tree import uncommitted_files, why_other_code
from evalgate.store.folder import MANIFEST, Store, move_out_public_runs, remove_outputs
from evalgate.store.merge import merge_folders
from evalgate.store.resume import resume, with_known_cases
from evalgate.store.scrub import scrubbed_plan
from evalgate.suite.plan import plan_for
from evalgate.suite.types import Suite
from evalgate.version import __version__


def open_store(setup: Setup, settings: Settings) -> Store:
    """Before anything runs, so that no earlier verdict stands in the folder if this process is killed."""
    manifest = _manifest_for(setup.suite, setup.baselines, settings)
    manifest = manifest.with_execution(uncommitted_files=uncommitted_files(setup.suite))
    if setup.resumed:
        store = setup.resumed
        other_code = why_other_code(store.manifest.execution, manifest.execution, setup.suite)
        resume(store, manifest, other_code or _why_other_files(store, setup.suite))
    else:
        store = Store.create(settings.options.out_path, manifest)
    if manifest.plan.private:
        for moved in move_out_public_runs(store.folder):
            settings.machine.console.say(f"An earlier run that was not private is now in {moved}.")
    for baseline in setup.baselines:
        baseline.copy_records(store)
    return store


def _why_other_files(store: Store, suite: Suite) -> str | None:
    """The suite's digest has only the files that were known before the run."""
    for eval_ in suite.evals:
        for case in eval_.cases:
            if file := case.changed_file(store.evidence.attached_in_code.get(case.id, ())):
                return f"another suite (the attached file `{file.path}` differs)"
    return None


def write_final_plan(store: Store, discovered: Suite, baselines: Sequence[Baseline], settings: Settings) -> None:
    """With the cases of the external suites. The digests stay those of the config, by which a resume knows the run."""
    plan = _manifest_for(discovered, baselines, settings).plan
    evals = with_known_cases(plan, store.manifest.plan)
    store.save(
        store.manifest.with_plan(
            evals=evals,
            targets=plan.targets,
            baseline=plan.baseline,
            advisory=plan.advisory,
            later_record=plan.later_record,
        )
    )
    for baseline in baselines:
        baseline.copy_records(store)


def _manifest_for(suite: Suite, baselines: Sequence[Baseline], settings: Settings) -> Manifest:
    redactor = settings.machine.console.redactor
    manifest = replace(_bare_manifest(settings), plan=plan_for(suite, settings.options.shard, redactor))
    datasets = dict.fromkeys(eval_.dataset for eval_ in suite.evals if eval_.dataset)
    manifest = manifest.with_execution(datasets=tuple(datasets)).with_presentation(
        config=suite.path.as_posix(),
        notes=tuple(redactor.text(note) for note in (*settings.notes, *suite.notes)),
        blind_spots=tuple(map(redactor.text, suite.blind_spots)),
        comment_template=suite.comment_template,
    )
    for baseline in baselines:
        manifest = baseline.add_to_manifest(manifest, suite)
    return replace(manifest, plan=scrubbed_plan(manifest.plan, redactor))


def _bare_manifest(settings: Settings) -> Manifest:
    """All that is known of a run before its suite is loaded."""
    options = settings.options
    presentation = Presentation(
        name=options.name,
        config=options.config_path.as_posix(),
        origin=settings.origin,
        notes=settings.notes,
        trend=settings.trend,
    )
    plan = Plan(selection=options.selection, shard=options.shard)
    return Manifest(plan, Execution(version=__version__, started_at=now()), presentation)


def seal(store: Store, **execution: object) -> None:
    manifest = store.manifest.with_execution(**execution)
    store.seal(manifest.with_presentation(template_digests=template_digests(manifest)))


def stop_for(error: RunError | None, redactor: Redactor) -> Stop | None:
    if error is None:
        return None
    return Stop(
        verdict=error.verdict,
        message=redactor.error_text(str(error)),
        headline=redactor.error_text(error.problems[0].headline),
        cancelled=isinstance(error, RunCancelled),
    )


def refused_store(error: RunError, settings: Settings) -> Store:
    """The store of a run that could not start, so that no earlier run's verdict stands in for it."""
    folder = settings.options.out_path
    if _must_keep_records(error, settings):
        with writing(folder):
            remove_outputs(folder)
        folder = folder / "refused"
    store = Store.create(folder, _bare_manifest(settings))
    seal(store, stop=stop_for(error, settings.machine.console.redactor))
    return store


def unaffected_store(settings: Settings) -> Store:
    """The store of a run that has nothing to do, since only ignored files changed."""
    store = Store.create(settings.options.out_path, _bare_manifest(settings).with_plan(unaffected=True))
    seal(store)
    return store


def _must_keep_records(error: RunError, settings: Settings) -> bool:
    """Those that the user means to resume or regrade stay where they are, though their verdict does not."""
    options = settings.options
    if not (options.out_path / MANIFEST).exists():
        return False
    regrades_in_place = options.regrade is not None and options.regrade.resolve() == options.out_path.resolve()
    return bool(options.resume) or regrades_in_place or isinstance(error, CannotWrite)


def merged_store(folders: Sequence[Path], out: Path) -> Store:
    store = merge_folders(folders, out)
    seal(store)
    return store
