"""`command: publish`: says on a fork's pull request what its own run found. That run's artifact is hostile data."""

from dataclasses import replace
from functools import partial
from typing import IO

from evalgate.action.step import Step
from evalgate.base.errors import Inconclusive, UsageError
from evalgate.base.manifest import Manifest, Origin, Presentation
from evalgate.github.archives import download_from_other_run, unpack_records
from evalgate.github.payloads import Artifact, WorkflowRun
from evalgate.github.status import CommitStatus
from evalgate.github.subject import Ignored
from evalgate.github.workflow import RunMarker
from evalgate.run.storage import seal
from evalgate.store.folder import RECORD_FILES, Store

MOST_TRIALS = 5_000_000


def publish_for_fork(step: Step) -> Store:
    run = _triggering_run(step)
    subject = step.find_subject()
    if not subject.pulls:
        raise Ignored(f"commit {run.head_sha[:7]} is no longer the head of an open pull request")
    if not run.from_fork and CommitStatus(step.api, subject.commit, step.title, step.marker).was_settled_by(run.id):
        raise Ignored("that run's `permissions:` let it publish by itself")
    trusted = step.inputs.trust_fork_results
    # As old as the run that it speaks for, so that it never overwrites a maintainer's later rerun.
    step.marker = RunMarker.at(run.id, run.run_attempt, run.run_started_at)
    step.update_origin(run_url=step.workflow.run_url(run.id))
    step.open_feedback(subject, may_pass=trusted)
    step.inputs.require_valid()
    author = "the fork" if run.from_fork else "Dependabot"
    note = f"Reported by {author}'s own run, which could have forged it."
    if not trusted:
        note += " A pass sets no status: that takes a maintainer's rerun."
    step.note(note)

    theirs = Store.open(unpack_records("results", partial(_download_results, step, run), step.scratch / "fork"))
    _require_publishable(theirs.manifest, step)
    store = Store.create(step.settings.options.out_path, _manifest_to_publish(theirs.manifest, step))
    for name in RECORD_FILES:
        for attempt in theirs.records(name):
            store.append(attempt, name)
    seal(store)
    return store


def _triggering_run(step: Step) -> WorkflowRun:
    if step.workflow.event != "workflow_run" or step.inputs.pr_number:
        cause = "`command: publish` takes its pull request from a `workflow_run` event"
        raise UsageError(cause, "Give it a workflow with that trigger, and no `pr-number`")
    run = WorkflowRun.model_validate(step.workflow.payload["workflow_run"])
    by_dependabot = run.actor is not None and run.actor.login == "dependabot[bot]"
    if run.event != "pull_request" or not (run.from_fork or by_dependabot):
        raise Ignored("that run was not for the pull request of a fork or Dependabot, so it published by itself")
    if run.conclusion in (None, "skipped", "action_required"):
        raise Ignored("that run has not evaluated anything")
    return run


def _download_results(step: Step, run: WorkflowRun, file: IO[bytes]) -> None:
    """Downloads the results of the run's last attempt."""
    results = []
    for artifact in step.api.paged(Artifact, f"actions/runs/{run.id}/artifacts", "actions: read", "artifacts"):
        attempt = step.names.attempt_of_results(artifact.name)
        if attempt and not artifact.expired:
            results.append((attempt, artifact.created_at, artifact.id))
    if not results:
        advice = "See its log, and give both steps the same `name`, `tag` and `filter`"
        raise Inconclusive(f"run {run.id} left no results for `{step.title}`", advice)
    _, _, artifact_id = max(results)
    download_from_other_run(step.api, step.blobs, artifact_id, file)


def _require_publishable(theirs: Manifest, step: Step) -> None:
    plan = theirs.plan
    is_finished = theirs.execution.records_digest is not None
    if plan.selection != step.settings.options.selection or plan.shard or plan.is_baseline_run or not is_finished:
        raise UsageError(f"the run's results are not those of one finished run of `{step.title}`", "Run it again")
    trials = sum(len(planned.cases) * len(planned.targets) * planned.repeats for planned in plan.evals)
    if trials > MOST_TRIALS:
        raise UsageError(f"the run's results plan more than the limit of {MOST_TRIALS:,} trials")
    for table in theirs.execution.agreement.values():  # kappa cannot be computed from negative or huge counts
        counts = table.model_dump(exclude={"digest"}).values()
        if not all(0 <= count <= MOST_TRIALS for count in counts):
            raise UsageError("the run's results hold an impossible number of labelled rows", "Run it again")


def _manifest_to_publish(theirs: Manifest, step: Step) -> Manifest:
    """Keeps all that was measured, and nothing of theirs that could link to, template or name something."""
    options = step.settings.options
    plan = theirs.plan
    ours = Presentation(
        name=options.name, config=options.config_path.as_posix(), origin=step.settings.origin, notes=step.settings.notes
    )
    manifest = replace(theirs, presentation=ours).with_execution(records_digest=None)
    if plan.baseline:
        manifest = manifest.with_plan(baseline=plan.baseline.model_copy(update={"origin": Origin()}))
    if plan.advisory:
        manifest = manifest.with_plan(advisory=plan.advisory.model_copy(update={"origin": Origin()}))
    if plan.later_record:
        manifest = manifest.with_plan(later_record=plan.later_record.model_copy(update={"origin": Origin()}))
    return manifest
