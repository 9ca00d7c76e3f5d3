"""Settles what a run depends on beyond its config: which deployments it calls, and which answers it already has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace

from evalgate.base.errors import UsageError
from evalgate.base.frozen import frozen
from evalgate.base.manifest import Plan
from evalgate.baseline.baseline import Baseline, live_targets
from evalgate.baseline.live import LiveBaseline
from evalgate.config.runtime import Machine
from evalgate.foundry.usage import uses_foundry
from evalgate.producers.answers import AnswerSource
from evalgate.run.settings import Settings
from evalgate.store.folder import Store
from evalgate.store.resume import last_started_run
from evalgate.suite.plan import Trial
from evalgate.suite.types import Suite
from evalgate.targets.target import Target

ExtraTrials = Callable[[Sequence[Trial]], list[Trial]]  # given the planned ones


@frozen
class Setup:
    suite: Suite
    baselines: Sequence[Baseline] = ()
    answers: Mapping[str, AnswerSource] = field(default_factory=dict)  # by target; they stand in for its own
    resumed: Store | None = None  # the run that this one goes on with
    stored_extra_trials: ExtraTrials | None = None  # of the run whose answers those are
    with_models: bool = True  # false: the checks that need one go ungraded

    @property
    def baseline_targets(self) -> dict[str, Target]:
        return live_targets(self.baselines)


def set_up(suite: Suite, baselines: Sequence[Baseline], settings: Settings) -> Setup:
    """Raises RunError for what keeps the run from starting."""
    options = settings.options
    resumed = last_started_run(options.out_path) if options.resume else None
    answers: dict[str, AnswerSource] = {}
    stored_extra_trials = None
    if options.regrade:
        from evalgate.producers.regrade import EarlierRun

        earlier = EarlierRun(options.regrade, suite, options.out_path)
        suite = earlier.suite_for_regrade(suite)
        answers = {name: earlier.answer for name, target in suite.targets.items() if target.calls_agent}
        stored_extra_trials = earlier.extra_trials
    else:
        _require_urls(suite)
    if uses_foundry(suite):
        earlier_plan = resumed.manifest.plan if resumed else Plan()
        suite, baselines = _with_pinned_versions(suite, baselines, earlier_plan, settings.machine)
    if suite.external_suites:
        from evalgate.producers.external.validation import with_urls_checked

        suite = with_urls_checked(suite, _targets_with_this_runs_tests(suite, baselines))
    baselines = [baseline.without_targets_under_test(suite) for baseline in baselines]

    notes = list(suite.notes)
    for baseline in baselines:
        notes += baseline.notes
    for warning in (*suite.advice, *notes):
        settings.machine.console.warn(warning)
    return Setup(replace(suite, notes=tuple(notes)), baselines, answers, resumed, stored_extra_trials)


def _targets_with_this_runs_tests(suite: Suite, baselines: Sequence[Baseline]) -> list[str]:
    """Those whose live baseline differs from this run only by its URL."""
    for baseline in baselines:
        if isinstance(baseline, LiveBaseline) and not baseline.own_external_suite(suite.external_suites[0]):
            return list(baseline.targets)
    return []


def _require_urls(suite: Suite) -> None:
    for name in suite.targets_without_url:
        if not suite.targets[name].placeholder_for_tools:
            raise UsageError(f"target `{name}` has no URL", "Set its `url`, or pass `--url`", where=suite.path)


def _with_pinned_versions(
    suite: Suite, baselines: Sequence[Baseline], earlier: Plan, machine: Machine
) -> tuple[Suite, list[Baseline]]:
    from evalgate.foundry.versions import pin_agent_versions

    targets, baseline_targets = pin_agent_versions(suite, live_targets(baselines), earlier, machine)
    pinned = []
    for baseline in baselines:
        pinned.append(replace(baseline, targets={name: baseline_targets[name] for name in baseline.targets}))
    return replace(suite, targets=targets), pinned
