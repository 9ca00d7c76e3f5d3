"""`command: run`: finds the preview and the baseline, and runs the suite."""

import re
from dataclasses import replace

from evalgate import pipeline
from evalgate.action.baselines import BaselineSearch, without_inputs_for_pull_requests
from evalgate.action.changes import Changes
from evalgate.action.checkout import refuse_agents_in_workspace, require_right_checkout
from evalgate.action.step import Step
from evalgate.baseline.stored import StoredBaseline
from evalgate.github.hosts import railway
from evalgate.github.hosts.reports import in_environment
from evalgate.github.previews import Previews, require_alive
from evalgate.github.subject import Ignored, Subject
from evalgate.producers.external.validation import wants_a_url
from evalgate.run.load import load_suite
from evalgate.run.storage import unaffected_store
from evalgate.store.folder import Store
from evalgate.suite.addresses import at_preview
from evalgate.suite.recording import as_only_baseline

PREVIEW_S = 600
UNLIKELY_PREVIEW_S = 20  # for a deployment to show up at all, after a deploy step that gave nothing


def evaluate(step: Step) -> Store:
    subject = step.find_subject()
    environment = environment_of(step, subject)
    holds_subject = require_right_checkout(step, subject)
    is_aimed_by_hand = was_aimed_by_hand(step, subject)
    if is_aimed_by_hand:
        step.note("This manual run was given what to test, so it sets no status and records no baseline.")
    else:
        step.open_feedback(subject)
    step.inputs.require_valid()
    changes = Changes(step, subject)
    if changes.cannot_matter():
        return unaffected_store(step.settings)

    on_base_branch = subject.on_base_branch and not (step.regraded or is_aimed_by_hand)
    names_live_baseline = step.settings.options.names_live_baseline or bool(step.inputs.baseline_environment)
    both = without_inputs_for_pull_requests(step, subject, on_base_branch=on_base_branch)
    awaits_preview = step.inputs.url_is_empty or environment is not None
    suite = load_suite(
        step.settings.options, step.machine, awaits_preview=awaits_preview, on_base_branch=on_base_branch
    )
    if not (both and names_live_baseline):
        suite = as_only_baseline(suite)
    if not (holds_subject or step.regraded):
        refuse_agents_in_workspace(suite)
    step.is_baseline_run = suite.is_baseline_run
    step.private = suite.config.report.private
    step.announce(step.title)

    calls_agent = suite.file.calls_agent
    if calls_agent and subject.preview:
        require_alive(subject.preview)
    previews = Previews(step.workflow, step.repository, step.console)
    # Before the wait, so that a missing permission is told at once.
    baselines = BaselineSearch(step, subject, changes, previews).find(suite, both=both)
    if not (suite.is_baseline_run or any(isinstance(baseline, StoredBaseline) for baseline in baselines)):
        suite = changes.with_touched_files(suite)
    if calls_agent and suite.targets_without_url and (awaits_preview or wants_a_url(suite, step.machine)):
        url = _wait_for_preview(step, subject, environment, previews, suite.config.deadline)
        unplaced = [suite.targets[name] for name in suite.targets_without_url]
        placed = at_preview(unplaced, url, suite.path, step.console.redactor)
        suite = replace(suite, targets={**suite.targets, **placed})
    return pipeline.run_suite(suite, baselines, step.settings)


def was_aimed_by_hand(step: Step, subject: Subject) -> bool:
    """Whether a manual run on the base branch was told what to test. That may be any pull request's preview."""
    if step.workflow.event != "workflow_dispatch" or not subject.on_base_branch:
        return False
    options = step.inputs.options
    addresses = " ".join([*options.url, options.agent or "", step.inputs.environment or ""])
    for value in (step.workflow.payload.get("inputs") or {}).values():
        typed = str(value or "").strip()
        if "://" in typed or (typed and re.search(rf"\b{re.escape(typed)}\b", addresses)):
            return True
    return False


def _wait_for_preview(
    step: Step, subject: Subject, environment: str | None, previews: Previews, deadline: float
) -> str:
    seconds = min(step.inputs.preview_timeout or PREVIEW_S, deadline)
    seconds_to_appear = seconds
    if step.inputs.url_is_empty:
        step.console.say("The input `url` is empty, so the config's URL is not used.")
        if not (environment or step.inputs.preview_timeout):
            seconds_to_appear = min(seconds, UNLIKELY_PREVIEW_S)
    url = previews.wait_for(subject, environment, seconds, seconds_to_appear)
    for note in previews.notes:
        step.note(note)
    return url


def environment_of(step: Step, subject: Subject) -> str | None:
    """Where the subject is deployed. Raises Ignored if the event reports a deployment to somewhere else."""
    environment = step.inputs.environment
    if subject.on_base_branch and step.inputs.baseline_environment:
        environment = step.inputs.baseline_environment

    preview = subject.preview
    if preview is None:
        return environment
    if preview.mere_job and environment is None:
        raise Ignored(f"the job that uses `{preview.environment}` gave no URL, and `environment` does not name it")
    if railway.is_dashboard(preview.url) and railway.is_named(environment):
        return environment  # Railway's event is for a whole environment, and names no service
    if preview.environment and not in_environment([preview], environment):
        raise Ignored(f"the deployment is to `{preview.environment}`, and this step evaluates `{environment}`")
    return environment
