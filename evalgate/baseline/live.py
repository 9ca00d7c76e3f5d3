"""A baseline that is called during the run. By itself it is another deployment, under this run's own settings."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, AsyncExitStack
from dataclasses import field, replace
from typing import Self

from evalgate.base.errors import UsageError
from evalgate.base.frozen import frozen
from evalgate.base.manifest import BaselineInfo, LiveSide, Manifest, Origin
from evalgate.base.records import FileInfo
from evalgate.base.redaction import Redactor
from evalgate.baseline.baseline import Baseline
from evalgate.baseline.ref_targets import SENT_SETTINGS
from evalgate.config.options import Options
from evalgate.config.runtime import Runtime
from evalgate.suite.addresses import at_preview, at_url
from evalgate.suite.config_file import by_target
from evalgate.suite.plan import Trial
from evalgate.suite.types import Eval, ExternalSuite, Suite
from evalgate.targets.agent import AddressKey, Agent


@frozen(kw_only=True)
class LiveBaseline(Baseline):
    redactor: Redactor
    commit: str | None = None  # if it is known
    is_discovered: bool = False  # so whoever can create a deployment chose its URL
    side: LiveSide = field(default_factory=LiveSide)  # as far as it is known before the run

    def without_targets_under_test(self, suite: Suite) -> Self:
        """The deployment under test would excuse all its own failures."""
        targets, notes = {}, list(self.notes)
        for name, target in self.targets.items():
            if target.tree is None and target.is_same_as(suite.targets[name]):
                whose = f"The live baseline of `{name}`"
                notes.append(
                    f"{whose} is the very deployment under test, with the same settings, so it excuses nothing."
                )
            else:
                targets[name] = target
        return replace(self, targets=targets, notes=tuple(notes))

    def add_to_manifest(self, manifest: Manifest, suite: Suite) -> Manifest:
        targets = tuple(target.info(self.redactor) for name, target in self.targets.items() if name in suite.targets)
        if not targets:
            return manifest
        info = BaselineInfo(kind="live", targets=targets, origin=Origin(commit=self.commit))
        sent = () if self.side.knows_base else self.sent_settings
        return manifest.with_plan(baseline=info, sent_to_baseline=sent).with_execution(live_side=self.side)

    @property
    def sent_settings(self) -> tuple[str, ...]:
        configs = [target.config for target in self.targets.values()]
        return tuple(key for key in SENT_SETTINGS if any(getattr(config, key) for config in configs))

    @property
    def starts_late(self) -> bool:
        """Whether `prepare` and `start` wait until it is first needed. Otherwise they come before any call."""
        return False

    async def prepare(self, side: LiveSide, runtime: Runtime) -> LiveSide:
        """Builds what its targets need, and returns what is then known of it."""
        return side

    async def start(
        self, agents: Mapping[str, Agent], runtime: Runtime, note: Callable[[str], None], stack: AsyncExitStack
    ) -> None:
        """Brings up what its targets need. The stack takes it down again."""

    def runtime_of(self, runtime: Runtime) -> Runtime:
        """Where its own programs run."""
        return runtime

    def own_trial(self, trial: Trial) -> Trial:
        """A trial as it is asked here: of its target, and as it defines the case."""
        return replace(trial, target=self.targets[trial.target.name])

    def edited_by_files(self, attached: Mapping[str, Iterable[FileInfo]]) -> list[str]:
        """The cases whose code attached a file that the base branch has otherwise, as far as it can tell."""
        return []

    def lacking_files(self, attached: Mapping[str, Iterable[FileInfo]]) -> list[str]:
        """The cases whose code attached a file that no commit holds, and that its own code so cannot have sent."""
        return []

    def own_code(self) -> AbstractContextManager[None] | None:
        """What its trials must run in, apart from this commit's, if it has evals in Python of its own."""
        return None

    def own_external_suite(self, eval_: Eval) -> tuple[ExternalSuite, bool] | None:
        """Its version of an external suite, and whether its config names that. None if it runs this run's."""
        return None


def named_deployment(suite: Suite, options: Options, redactor: Redactor) -> LiveBaseline:
    """By `baseline-url` or `baseline-agent`."""
    targets = {}
    for name, url in by_target(options.baseline_url, _addressed_by("url", suite), "baseline-url").items():
        targets[name] = at_url(suite.declared_targets[name], url, redactor)
    agents = options.baseline_agent.split(",") if options.baseline_agent else []
    for name, agent in by_target(agents, _addressed_by("agent", suite), "baseline-agent").items():
        targets[name] = suite.declared_targets[name].changed(agent=agent, model=None)
        try:
            targets[name].protocol.validate()
        except ValueError as error:
            raise UsageError(str(error), where="`baseline-agent`") from None
    selected = {name: target for name, target in targets.items() if name in suite.targets}
    return LiveBaseline(targets=selected, redactor=redactor)


def discovered_deployment(suite: Suite, url: str, commit: str, redactor: Redactor) -> LiveBaseline:
    """The base branch's, as the action found it."""
    at_urls = [target for target in suite.targets.values() if target.protocol.addressed_by == "url"]
    return LiveBaseline(
        targets=at_preview(at_urls, url, suite.path, redactor), commit=commit, is_discovered=True, redactor=redactor
    )


def _addressed_by(key: AddressKey, suite: Suite) -> list[str]:
    return [name for name, target in suite.declared_targets.items() if target.protocol.addressed_by == key]
