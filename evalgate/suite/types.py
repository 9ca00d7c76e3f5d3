"""A suite that is ready to run."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from evalgate.base.attachments import Attachment, Files
from evalgate.base.frozen import frozen
from evalgate.base.manifest import FileKeys, GateRules, Lineage, Regraded, RowTraits, Selection
from evalgate.base.outcome import Outcome
from evalgate.base.records import CheckResult, Fault, FileInfo, Turn
from evalgate.checks.check import Check, Finding, GraderName
from evalgate.config.columns import Columns
from evalgate.suite.attachments import FileFinder
from evalgate.suite.config_file import ConfigFile
from evalgate.suite.schema import Config
from evalgate.targets.agent import CaseInputs, Simulation
from evalgate.targets.target import Target


@frozen(slots=True)
class Step:
    """One message to send, and the checks on its answer."""

    message: str
    checks: tuple[Check, ...]
    tool_results: Mapping[str, Any]
    files: Files = ()


@frozen(slots=True)
class Case(CaseInputs):
    id: str
    digest: str
    steps: tuple[Step, ...] = ()  # none for an eval in Python
    traits: RowTraits | None = None
    skip: str | None = None
    details: str | None = None  # of another tool's test, a digest of what its own digest leaves out
    fingerprint: str | None = None  # this and the next are for another tool's test too, as in `KnownCase`
    numbered_ids: tuple[str, ...] = ()
    file_keys: FileKeys | None = None
    # These three are for an eval in Python.
    script_files: Files = ()  # those that its code plainly attaches
    may_attach_more: bool = False
    finder: FileFinder | None = None

    @property
    def files(self) -> list[Attachment]:
        """Those that are known before it runs."""
        return [file for of_message in self.files_by_message for file in of_message]

    @property
    def files_by_message(self) -> list[Files]:
        """Of each message that is known to have some. It is not known which of a script's go together."""
        groups: list[Files] = []
        if self.history_files:
            groups += [files for files in self.history_files.values() if files]
        for step in self.steps:
            if step.files:
                groups.append(step.files)
        for file in self.script_files:
            groups.append([file])
        return groups

    def files_up_to(self, turns: Sequence[Turn]) -> list[Attachment]:
        """Those of its history and of these turns, in order."""
        files = [file for of_message in (self.history_files or {}).values() for file in of_message]
        for turn in turns:
            files += self.files_of(turn)
        return files

    def files_of(self, turn: Turn) -> list[Attachment]:
        """Those that went with one of its turns."""
        if not turn.files:
            return []
        find = self.finder.as_recorded if self.finder else {file.info: file for file in self.files}.get
        return [file for file in map(find, turn.files) if file]

    def changed_file(self, recorded: Iterable[FileInfo]) -> FileInfo | None:
        """One that its code attached in an earlier run, and that is no longer the same."""
        for info in recorded:
            if self.finder and not self.finder.as_recorded(info):
                return info
        return None

    def checks(self) -> Iterator[tuple[int, Check]]:
        """Each check, with the number of its turn."""
        for turn, step in enumerate(self.steps):
            for check in step.checks:
                yield turn, check


class Dialogue(Protocol):
    """What an eval in Python talks to: an agent, or a stored answer. Each turn and failure goes into `outcome`."""

    outcome: Outcome
    session_id: str | None

    async def send(self, message: str, tool_results: Mapping[str, Any], files: Files = ()) -> Turn:
        """Raises AttemptFailed."""

    async def simulate(self, simulation: Simulation, tool_results: Mapping[str, Any]) -> None:
        """Goes on until the simulated user is done or the turns run out."""

    def reset(self) -> None:
        """The next message starts a new conversation."""


GradeCheck = Callable[[Check, int], Awaitable[CheckResult]]  # on the turn with this number
Script = Callable[[Case, Dialogue, GradeCheck], Awaitable[None]]  # the code of an eval in Python


class TeamFunction(Protocol):
    """One that a config names as `file.py:function`. Its calls raise AttemptFailed."""

    name: str
    file: Path
    digest: str  # of its file's code
    imports_digest: str  # of the team's modules that it imports

    async def check(self, row: Columns, turns: Sequence[Turn], timeout: float) -> Finding: ...

    async def prepare(self, row: Columns, timeout: float) -> None: ...


# From a reference and the folder that it is relative to. Raises ValueError.
FunctionLoader = Callable[[str, Path], TeamFunction]


@frozen
class ExternalSuite:
    """Another tool's suite. That tool runs and grades the eval's cases."""

    tool: str
    arguments: tuple[str, ...]
    paths: tuple[Path, ...] = ()  # where its tests are, as far as the config says
    folder: str = "."  # where its tool runs, from the config's folder


@frozen
class Labelled:
    """An eval's cases as its `labels` have them."""

    cases: tuple[Case, ...]
    answers: Mapping[str, Turn]  # this and the next by case id
    good: Mapping[str, bool]
    lineage: Lineage


@frozen
class Eval:
    id: str
    file: Path
    line: int
    cases: tuple[Case, ...]
    targets: tuple[str, ...]
    timeout: float
    retries: int
    repeats: int
    concurrency: int
    description: str | None = None
    tags: tuple[str, ...] = ()
    critical: bool = False
    has_own_repeats: bool = False
    min_passes: int | None = None
    known_failure: str | None = None
    skip: str | None = None
    dataset: Lineage | None = None
    script: Script | None = None  # with one, its messages and checks are known only as it runs
    imports_digest: str = ""
    load_fault: Fault | None = None  # its one case stands for all that could not be loaded
    setup: TeamFunction | None = None
    teardown: TeamFunction | None = None
    labelled: Labelled | None = None
    external: ExternalSuite | None = None
    runs_whole: bool = False  # its tool cannot run a case alone
    undiscovered: bool = False  # its one case stands for those that its tool has yet to name

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"

    def tags_of(self, case: Case) -> tuple[str, ...]:
        if case.traits:
            return (*self.tags, *case.traits.tags)
        return self.tags

    @property
    def check_functions(self) -> list[TeamFunction]:
        return [check.expected for check in self.distinct_checks if check.spec.type.grader == "code"]

    @property
    def functions(self) -> list[TeamFunction]:
        fixtures = [function for function in (self.setup, self.teardown) if function]
        return fixtures + self.check_functions

    @property
    def reads_state(self) -> bool:
        """Whether its code may look at what its setup made, so that it cannot grade a stored answer."""
        if not (self.setup or self.teardown):
            return False
        return bool(self.script or self.check_functions)

    @property
    def files(self) -> list[Path]:
        """Those that define it."""
        files = [self.file]
        if self.dataset:
            files.append(Path(self.dataset.source))
        if self.labelled:
            files.append(Path(self.labelled.lineage.source))
        return [*files, *(function.file for function in self.functions), *self.attached_paths]

    @property
    def attached_paths(self) -> list[Path]:
        cases = self.cases
        if self.labelled:
            cases += self.labelled.cases
        return list(dict.fromkeys(file.path for case in cases for file in case.files if file.path))

    @property
    def has_unknown_checks(self) -> bool:
        return bool(self.script or self.load_fault or self.external)

    @cached_property
    def distinct_checks(self) -> list[Check]:
        """One check for each assertion that was written, however many rows it was filled in for."""
        by_assertion = {}
        for case in self.cases:
            for _, check in case.checks():
                by_assertion[id(check.spec)] = check
        return list(by_assertion.values())


@frozen
class HostedModel:
    """A model that a service runs for a grader."""

    name: str | None
    url: str | None


@frozen
class Suite:
    file: ConfigFile
    config: Config  # the file's, with what only the whole suite settles
    evals: tuple[Eval, ...]  # the selected ones
    declared_targets: Mapping[str, Target]  # selected or not
    targets: Mapping[str, Target]
    gate: GateRules
    selection: Selection = field(default_factory=Selection)
    last_failures: frozenset[str] = frozenset()  # the ids that `failed` selects
    hosted_models: Mapping[GraderName, HostedModel] = field(default_factory=dict)
    judge_variables: str = ""  # as `Target.variables`
    is_baseline_run: bool = False
    is_only_baseline: bool = False  # what it records will have no live baseline beside it
    regraded: Regraded | None = None  # the run whose answers stand in for the agents
    touched_files: tuple[str, ...] = ()  # those of its own that the pull request changes
    comment_template: str | None = None
    notes: tuple[str, ...] = ()  # for the log and the comment
    blind_spots: tuple[str, ...] = ()  # those of the notes that say what its checks cannot see
    advice: tuple[str, ...] = ()  # for the log alone

    @property
    def path(self) -> Path:
        return self.file.document.path

    @property
    def imported(self) -> bool:
        """Whether it was translated from another tool's file."""
        return self.file.document.imported

    @property
    def targets_without_url(self) -> list[str]:
        at_urls = [target for target in self.targets.values() if target.protocol.addressed_by == "url"]
        return [target.name for target in at_urls if not target.config.url]

    @property
    def external_suites(self) -> list[Eval]:
        """The evals that another tool is to run."""
        return [eval_ for eval_ in self.evals if eval_.external and not eval_.skip]

    @property
    def called_targets(self) -> dict[str, Target]:
        """Those that evalgate itself talks to."""
        names: set[str] = set()
        for eval_ in self.evals:
            if not eval_.external:
                names.update(eval_.targets)
        return {name: target for name, target in self.targets.items() if name in names}

    @property
    def has_foundry_project(self) -> bool:
        if self.config.foundry.endpoint:
            return True
        return any(target.config.protocol == "foundry" for target in self.targets.values())

    @property
    def may_use_judge(self) -> bool:
        return self.uses("judge") or any(eval_.script for eval_ in self.evals)

    def uses(self, grader: GraderName) -> bool:
        return any(check.spec.type.grader == grader for eval_ in self.evals for check in eval_.distinct_checks)
