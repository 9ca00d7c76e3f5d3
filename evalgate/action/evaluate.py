"""`command: run`: finds the preview and the baseline, and runs the suite."""

from dataclasses import replace
from pathlib import Path

from evalgate import pipeline
from evalgate.action.baseline_ref import tree_for
from evalgate.action.checkout import refuse_agents_in_workspace, require_right_checkout
from evalgate.action.step import Step
from evalgate.action.touched import with_touched_files
from evalgate.github.baselines import Baselines
from evalgate.github.failures import GitHubError
from evalgate.github.hosts import railway
from evalgate.github.hosts.names import in_environment
from evalgate.github.previews import Previews, require_alive
from evalgate.github.subject import Ignored, Subject
from evalgate.harnesses.validation import wants_a_url
from evalgate.store.baseline import trend_of
from evalgate.store.folder import Store
from evalgate.suite.addresses import at_discovered
from evalgate.suite.types import Suite

PREVIEW_S = 600
UNLIKELY_PREVIEW_S = 20  # for a deployment to show up at all, after a deploy step that gave nothing


def evaluate(step: Step) -> Store:
    subject = step.find_subject()
    environment = environment_of(step, subject)
    holds_subject = require_right_checkout(step, subject)
    step.open_feedback(subject)
    step.inputs.require_valid()
    discovering = step.inputs.url_is_empty or environment is not None
    on_base_branch = subject.on_base_branch and not step.regraded
    step.settings = replace(step.settings, discovering=discovering, on_base_branch=on_base_branch)
    wants_both = _take_auto(step, on_base_branch=on_base_branch)
    if ref := step.settings.options.baseline_ref:
        tree = tree_for(step, subject, ref)
        options = replace(step.settings.options, baseline_ref=ref if tree else None)
        step.settings = replace(step.settings, options=options, baseline_tree=tree)
    step.settings = pipeline.with_last_failures(step.settings)
    suite = pipeline.load(step.settings)
    if not (holds_subject or step.regraded):
        refuse_agents_in_workspace(suite)
    step.records_baseline, step.private = suite.records_baseline, suite.config.report.private
    step.announce(step.title)

    calls_agent = not step.inputs.options.regrade
    if calls_agent and subject.preview:
        require_alive(subject.preview)
    previews = Previews(step.workflow, step.repository, step.console)
    # Before the wait for the preview, so that a missing permission is told at once.
    if suite.records_baseline:
        _carry_trend_forward(step, subject)
    else:
        suite = _with_baseline(step, subject, suite, previews, wants_both=wants_both)
        if not step.settings.options.baseline:
            suite = with_touched_files(step, subject, suite)
    if calls_agent and suite.targets_without_url and (discovering or wants_a_url(suite, step.settings)):
        seconds = to_appear = min(step.inputs.preview_timeout or PREVIEW_S, suite.config.deadline)
        if step.inputs.url_is_empty:
            step.console.say("The input `url` is empty, so the config's URL is not used.")
            if not (environment or step.inputs.preview_timeout):
                to_appear = min(seconds, UNLIKELY_PREVIEW_S)
        url = previews.wait_for(subject, environment, seconds, to_appear)
        for note in previews.notes:
            step.note(note)
        suite = at_discovered(suite, url, step.settings)
    return pipeline.run_suite(suite, step.settings)


def environment_of(step: Step, subject: Subject) -> str | None:
    """Where the subject is deployed. Raises Ignored if the event reports a deployment to somewhere else."""
    inputs, preview = step.inputs, subject.preview
    environment = (inputs.baseline_environment if subject.on_base_branch else None) or inputs.environment
    if preview and preview.mere_job and environment is None:
        raise Ignored(f"the job that uses `{preview.environment}` gave no URL, and `environment` does not name it")
    # Railway's event is for a whole environment, and names no service.
    of_services = preview and railway.is_dashboard(preview.url) and railway.is_named(environment)
    if preview and preview.environment and not (of_services or in_environment([preview], environment)):
        raise Ignored(f"the deployment is to `{preview.environment}`, and this step evaluates `{environment}`")
    return environment


def _take_auto(step: Step, *, on_base_branch: bool) -> bool:
    """Whether `baseline: auto` asks for the stored one beside a live one. The base branch then records it."""
    options = step.settings.options
    if options.baseline != Path("auto") or options.baseline.is_dir():
        return False
    options = replace(options, baseline_url=(), baseline_agent=None, baseline_ref=None) if on_base_branch else options
    step.settings = replace(step.settings, options=replace(options, baseline=None))
    return True


def _stored_baseline(step: Step, subject: Subject) -> Store | None:
    return Baselines(step.api, step.blobs, step.console, step.names).nearest(subject, step.scratch)


def _carry_trend_forward(step: Step, subject: Subject) -> None:
    try:
        if earlier := _stored_baseline(step, subject):
            step.settings = replace(step.settings, trend=trend_of(earlier))
    except GitHubError as error:
        step.console.warn(f"the last baseline could not be read, so the trend starts anew: {error}.")


def _with_baseline(step: Step, subject: Subject, suite: Suite, previews: Previews, *, wants_both: bool) -> Suite:
    """One that an input names; else, in regression mode, the stored one; else the base branch's deployment."""
    options = step.settings.options
    if options.baseline or (options.names_live_baseline and not wants_both):
        return suite
    live_in = None if subject.on_base_branch or options.regrade else step.inputs.baseline_environment
    has_live = bool(live_in or options.names_live_baseline)
    stored = _stored_if_readable(step, subject, has_live=has_live) if suite.gate.mode == "regression" else None
    if live_in and not options.names_live_baseline and (wants_both or not stored):
        if not ((live := previews.of_base_branch(subject, live_in)) and live.url):
            step.note(
                f"There is no baseline: `{live_in}` has no live deployment of a commit of `{subject.base_branch}`."
            )
            return suite
        suite = at_discovered(suite, live.url, step.settings, side="baseline")
    if stored:
        step.settings = replace(step.settings, options=replace(options, baseline=stored.folder))
    return suite


def _stored_if_readable(step: Step, subject: Subject, *, has_live: bool) -> Store | None:
    try:
        stored = _stored_baseline(step, subject)
    except GitHubError as error:
        if not (error.missing and has_live):
            raise
        step.console.say(f"Without `{error.missing}` no stored baseline can be read, so the live one is used.")
        return None
    if not (stored or has_live):
        step.note(f"To record a baseline, run this workflow on `{subject.base_branch}`.")
    return stored
