"""`command: publish`: says on a fork's pull request what its own run found. That run's artifact is hostile data."""

from functools import partial
from typing import IO

from evalgate.action.step import Step
from evalgate.base.errors import Inconclusive, UsageError
from evalgate.base.records import Manifest, Origin
from evalgate.github.archives import download_from_other_run, unpack_records
from evalgate.github.payloads import Artifact, WorkflowRun
from evalgate.github.run_marker import RunMarker
from evalgate.github.status import CommitStatus
from evalgate.github.subject import Ignored
from evalgate.report.outputs import template_digests
from evalgate.store.folder import RECORD_FILES, Store

MOST_TRIALS = 5_000_000
# What was measured. The rest of a manifest could link, template or name something, and is never taken over.
_MEASURED = (
    "version", "started_at", "duration_s", "merged_shards", "private", "suite_digest", "evals", "targets", "gate",
    "datasets", "stop", "regraded", "judges", "rules_version", "guide", "touched_files",
)  # fmt: skip


def publish_for_fork(step: Step) -> Store:
    run = _first_run(step)
    subject = step.find_subject()
    if not subject.pulls:
        raise Ignored(f"commit {run.head_sha[:7]} is no longer the head of an open pull request")
    if not run.from_fork and CommitStatus(step.api, subject.commit, step.title, step.marker).was_settled_by(run.id):
        raise Ignored("that run's `permissions:` let it publish by itself")
    trusted = step.inputs.trust_fork_results
    # As old as the run that it speaks for, so that it never overwrites a maintainer's later rerun.
    step.marker = RunMarker.at(run.id, run.run_attempt, run.run_started_at)
    step.amend_origin(run_url=step.workflow.run_url(run.id))
    step.open_feedback(subject, may_pass=trusted)
    step.inputs.require_valid()
    whose = "the fork" if run.from_fork else "Dependabot"
    limit = "" if trusted else " A pass sets no status: that takes a maintainer's rerun."
    step.note(f"Reported by {whose}'s own run, which could have forged it.{limit}")
    theirs = Store.open(unpack_records("results", partial(_download, step, run), step.scratch / "fork"))
    store = Store.create(step.settings.options.out_path, _vouched_for(theirs.manifest, step))
    for name in RECORD_FILES:
        for attempt in theirs.records(name):
            store.append(attempt, name)
    store.seal(template_digests=template_digests(store.manifest))
    return store


def _first_run(step: Step) -> WorkflowRun:
    if step.workflow.event != "workflow_run" or step.inputs.pr_number:
        advice = "Give it a workflow with that trigger, and no `pr-number`."
        raise UsageError(f"`command: publish` takes its pull request from a `workflow_run` event. {advice}")
    run = WorkflowRun.model_validate(step.workflow.payload["workflow_run"])
    read_only = run.from_fork or (run.actor is not None and run.actor.login == "dependabot[bot]")
    if run.event != "pull_request" or not read_only:
        raise Ignored("that run was not for the pull request of a fork or Dependabot, so it published by itself")
    if run.conclusion in (None, "skipped", "action_required"):
        raise Ignored("that run has not evaluated anything")
    return run


def _download(step: Step, run: WorkflowRun, file: IO[bytes]) -> None:
    listed = step.api.each(Artifact, f"actions/runs/{run.id}/artifacts", "actions: read", "artifacts")
    attempts = ((step.names.attempt_of_results(each.name), each) for each in listed if not each.expired)
    results = [(attempt, each.created_at, each.id) for attempt, each in attempts if attempt]
    if not results:
        advice = "See its log, and give both steps the same `name`, `tag` and `filter`"
        raise Inconclusive(f"run {run.id} left no results for `{step.title}`. {advice}")
    download_from_other_run(step.api, step.blobs, max(results)[2], file)


def _vouched_for(theirs: Manifest, step: Step) -> Manifest:
    options = step.settings.options
    if theirs.selection != options.selection or theirs.shard or theirs.records_baseline or not theirs.records_digest:
        raise UsageError(f"the run's results are not those of one finished run of `{step.title}`. Run it again.")
    if sum(len(planned.cases) * len(planned.targets) * planned.repeats for planned in theirs.evals) > MOST_TRIALS:
        raise UsageError(f"the run's results plan more than the limit of {MOST_TRIALS:,} trials.")
    baseline = theirs.baseline and theirs.baseline.model_copy(update={"origin": Origin()})
    return Manifest(
        **{name: getattr(theirs, name) for name in _MEASURED},
        baseline=baseline,
        name=options.name,
        config=options.config_path.as_posix(),
        selection=options.selection,
        origin=step.settings.origin,
        notes=step.settings.notes,
    )
