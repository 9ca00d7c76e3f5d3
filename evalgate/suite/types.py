"""A suite that is ready to run."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from evalgate.base.records import CheckResult, Fault, GateRules, Lineage, RowTraits, Turn
from evalgate.checks.check import Check, Finding, GraderName, Transcript
from evalgate.config.columns import Columns
from evalgate.suite.schema import Config, ServerConfig
from evalgate.targets.agent import CaseInputs
from evalgate.targets.recording import RecordingSession
from evalgate.targets.target import Target


@dataclass(frozen=True, slots=True)
class Step:
    message: str
    checks: tuple[Check, ...]
    tool_results: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Case(CaseInputs):
    id: str
    digest: str
    steps: tuple[Step, ...] = ()  # none for an eval in Python
    traits: RowTraits | None = None
    skip: str | None = None

    def checks(self) -> Iterator[tuple[int, Check]]:
        """Each check, with the number of its turn."""
        return ((turn, check) for turn, step in enumerate(self.steps) for check in step.checks)


# The driver seam. A driver decides what the user says next, and may have checks graded on the way.
Grade = Callable[[Check, int], Awaitable[CheckResult]]
Driver = Callable[[Case, RecordingSession, Grade], Awaitable[None]]


async def send_steps(case: Case, session: RecordingSession, grade: Grade) -> None:
    """The driver of an eval in YAML."""
    for step in case.steps:
        await session.send(step.message, step.tool_results)
    if case.simulation:
        await session.simulate(case.simulation, case.steps[-1].tool_results)


class TeamFunction(Protocol):
    """One that a config names as `file.py:function`. Its calls raise TryFailed."""

    name: str
    file: Path
    digest: str  # of its file's code
    imports_digest: str  # of the team's modules that it imports

    async def check(self, transcript: Transcript, timeout: float) -> Finding: ...

    async def prepare(self, row: Columns, timeout: float) -> None: ...


# From a reference and the folder that it is relative to. Raises ValueError.
FunctionLoader = Callable[[str, Path], TeamFunction]


@dataclass(frozen=True)
class Harness:
    """Another tool, which runs and grades an eval's cases."""

    tool: str
    arguments: tuple[str, ...]
    paths: tuple[Path, ...] = ()  # where its tests are, as far as the config says


@dataclass(frozen=True)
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
    min_passes: int | None = None
    known_failure: str | None = None
    skip: str | None = None
    dataset: Lineage | None = None
    driver: Driver = send_steps
    scripted: bool = False  # its messages and checks are known only as it runs
    imports_digest: str = ""
    load_fault: Fault | None = None  # its one case stands for all that could not be loaded
    setup: TeamFunction | None = None
    teardown: TeamFunction | None = None
    labelled: "Labelled | None" = None
    harness: Harness | None = None
    runs_whole: bool = False  # its harness cannot run a case alone
    unplanned: bool = False  # its one case stands for those that its harness has yet to name

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"

    def tags_of(self, case: Case) -> tuple[str, ...]:
        return (*self.tags, *case.traits.tags) if case.traits else self.tags

    @property
    def functions(self) -> list[TeamFunction]:
        own_checks = (check.expected for check in self.distinct_checks if check.spec.type.grader == "code")
        return list(filter(None, (self.setup, self.teardown, *own_checks)))

    @property
    def reads_state(self) -> bool:
        """Whether its code may look at what its setup made and its teardown removes, so that no replay can grade it."""
        return bool(self.setup or self.teardown) and (
            self.scripted or self.functions != [*filter(None, (self.setup, self.teardown))]
        )

    @property
    def files(self) -> list[Path]:
        """Those that define it."""
        data = filter(None, (self.dataset, self.labelled.lineage if self.labelled else None))
        return [self.file, *(Path(each.source) for each in data), *(each.file for each in self.functions)]

    @property
    def has_unknown_checks(self) -> bool:
        return bool(self.scripted or self.load_fault or self.harness)

    @cached_property
    def distinct_checks(self) -> list[Check]:
        """One check for each assertion that was written, however many rows it was filled in for."""
        found = {id(check.spec): check for case in self.cases for step in case.steps for check in step.checks}
        return list(found.values())


@dataclass(frozen=True)
class Labelled:
    """An eval's cases as its `labels` have them."""

    cases: tuple[Case, ...]
    answers: Mapping[str, Turn]  # this and the next by case id
    good: Mapping[str, bool]
    lineage: Lineage


@dataclass(frozen=True)
class Suite:
    path: Path
    config: Config  # with flags and inputs applied
    evals: tuple[Eval, ...]  # the selected ones
    targets: Mapping[str, Target]
    gate: GateRules
    baseline_targets: Mapping[str, Target] = field(default_factory=dict)  # a live baseline's, by the same names
    baseline_server: ServerConfig | None = None  # the app as `baseline-ref` has it
    judge_variables: str = ""  # as `Target.variables`
    records_baseline: bool = False
    touched_files: tuple[str, ...] = ()  # those of its own that the pull request changes
    imported: bool = False  # translated from another tool's file
    comment_template: str | None = None
    notes: tuple[str, ...] = ()  # for the log and the comment
    advice: tuple[str, ...] = ()  # for the log alone

    @property
    def targets_without_url(self) -> list[str]:
        at_urls = (target for target in self.targets.values() if target.protocol.addressed_by == "url")
        return [target.name for target in at_urls if not target.config.url]

    @property
    def harnessed(self) -> list[Eval]:
        """The evals that another tool is to run."""
        return [eval_ for eval_ in self.evals if eval_.harness and not eval_.skip]

    @property
    def called_targets(self) -> dict[str, Target]:
        """Those that evalgate itself talks to."""
        names = {name for eval_ in self.evals if not eval_.harness for name in eval_.targets}
        return {name: target for name, target in self.targets.items() if name in names}

    @property
    def has_foundry_project(self) -> bool:
        protocols = (target.config.protocol for target in self.targets.values())
        return bool(self.config.foundry.endpoint) or "foundry" in protocols

    def uses(self, grader: GraderName) -> bool:
        return any(check.spec.type.grader == grader for eval_ in self.evals for check in eval_.distinct_checks)
