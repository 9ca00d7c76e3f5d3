"""Finds on GitHub what the run is compared with: the stored run of the base branch, its deployment or its files."""

from dataclasses import replace
from pathlib import Path

from evalgate.action.changes import Changes
from evalgate.action.step import Step
from evalgate.action.tree import tree_for
from evalgate.base.errors import Inconclusive, UsageError
from evalgate.base.manifest import Flaw, LiveSide
from evalgate.base.tree import Tree
from evalgate.baseline.baseline import Baseline, NoSuiteYet
from evalgate.baseline.choice import deployment_for, is_deployed
from evalgate.baseline.live import LiveBaseline, discovered_deployment
from evalgate.baseline.ref import can_compare_by_ref, ref_baseline
from evalgate.baseline.stored import StoredBaseline, trend_of
from evalgate.github.baselines import Baselines
from evalgate.github.failures import GitHubError
from evalgate.github.previews import Previews
from evalgate.github.subject import Subject
from evalgate.producers.external.validation import wants_a_url
from evalgate.suite.types import Suite


def without_inputs_for_pull_requests(step: Step, subject: Subject, *, on_base_branch: bool) -> bool:
    """One step serves pull requests and the base branch, which records instead of comparing.

    Returns whether the stored baseline is to stand beside a live one.
    """
    options = step.settings.options
    is_auto = options.baseline == Path("auto") and not Path("auto").is_dir()
    if is_auto:
        step.update_options(baseline=None)
    if is_auto and on_base_branch:
        step.update_options(baseline_url=(), baseline_agent=None, baseline_ref=None)
    if options.baseline_ref == "base" and subject.on_base_branch:
        step.update_options(baseline_ref=None)
    return is_auto or options.baseline_ref == "base"


class BaselineSearch:
    def __init__(self, step: Step, subject: Subject, changes: Changes, previews: Previews) -> None:
        self._step = step
        self._subject = subject
        self._changes = changes
        self._previews = previews
        self._stored_runs = Baselines(step.api, step.blobs, step.console, step.names)

    def find(self, suite: Suite, *, both: bool) -> list[Baseline]:
        """Those that the inputs name; else, in regression mode, the stored one; else the base branch's deployment.

        With `both`, the stored one stands beside a live one.
        """
        step, options = self._step, self._step.settings.options
        if suite.is_baseline_run:
            self._carry_trend_forward()
            return []
        environment = step.inputs.baseline_environment
        live = deployment_for(suite, options, step.machine)
        if self._subject.on_base_branch or options.regrade or options.baseline or live:
            environment = None
        if environment and (both or options.baseline_ref):
            live = self._deployment_in(environment, suite)
            if live is None and not options.baseline_ref:
                return []
        live = self._with_base_files(live, suite)
        stored = None
        if options.baseline:
            stored = StoredBaseline(folder=options.baseline, out=options.out_path, advisory=is_deployed(live))
        elif suite.gate.mode == "regression" and (both or not live):
            stored = self._stored_if_readable(live, has_live=bool(live or environment))
        if environment and not (live or stored):
            live = self._with_base_files(self._deployment_in(environment, suite), suite)

        if live or stored or suite.gate.mode != "regression" or environment:
            return [baseline for baseline in (live, stored) if baseline]
        if self._changes.add_the_config(suite):
            return [NoSuiteYet()]
        step.note(f"To record a baseline, run this workflow on `{self._subject.base_branch}`.")
        return []

    def _deployment_in(self, environment: str, suite: Suite) -> LiveBaseline | None:
        deployment = self._previews.of_base_branch(self._subject, environment)
        if deployment and deployment.url:
            return discovered_deployment(suite, deployment.url, deployment.commit, self._step.console.redactor)
        branch = self._subject.base_branch
        self._step.note(f"There is no baseline: `{environment}` has no live deployment of a commit of `{branch}`.")
        return None

    def _with_base_files(self, deployed: LiveBaseline | None, suite: Suite) -> LiveBaseline | None:
        """The live baseline: that of `baseline-ref`, or a deployment under the base branch's settings and evals."""
        step, options = self._step, self._step.settings.options
        if options.baseline_ref:
            if suite.external_suites and suite.targets_without_url and wants_a_url(suite, step.machine):
                suite = replace(suite, file=replace(suite.file, awaits_preview=True))
            return ref_baseline(suite, self._tree(options.baseline_ref), options, step.machine, deployed)
        if deployed is None or self._subject.on_base_branch or not can_compare_by_ref(suite, step.repository_root):
            return deployed

        may_differ = self._changes.may_change_suite(suite)
        as_it_is = replace(deployed, side=LiveSide(knows_base=not may_differ))
        if self._changes.files.names and not may_differ:
            return as_it_is
        try:
            tree = self._tree("base")
        except (Inconclusive, UsageError) as error:
            step.console.say(f"The base branch's files could not be read: {error}")
            if not (may_differ and (deployed.sent_settings or suite.external_suites)):
                return as_it_is
            cause = "its own settings and evals could not be read"
            return replace(deployed, side=LiveSide(flaw=Flaw(cause=cause, advice="Give the job `contents: read`")))
        return ref_baseline(suite, tree, options, step.machine, deployed)

    def _tree(self, ref: str) -> Tree:
        return tree_for(self._step, self._subject, ref, self._changes)

    def _stored_if_readable(self, live: LiveBaseline | None, *, has_live: bool) -> StoredBaseline | None:
        step = self._step
        commit = live.commit if live else None
        try:
            stored = self._stored_runs.nearest(self._subject, step.scratch, commit)
            later = self._stored_runs.later_than(stored, self._subject, step.scratch) if stored and commit else None
        except GitHubError as error:
            if not (error.missing_permission and has_live):
                raise
            permission = error.missing_permission
            step.console.say(f"Without `{permission}` no stored baseline can be read, so the live one is used.")
            return None
        if stored is None:
            return None
        out = step.settings.options.out_path
        return StoredBaseline(
            folder=stored.folder, out=out, advisory=is_deployed(live), later=later.folder if later else None
        )

    def _carry_trend_forward(self) -> None:
        step = self._step
        try:
            if earlier := self._stored_runs.nearest(self._subject, step.scratch):
                step.settings = replace(step.settings, trend=trend_of(earlier))
        except GitHubError as error:
            step.console.warn(f"the last baseline could not be read, so the trend starts anew: {error}.")
