"""What evalgate asks of the tool that runs an external suite, and what it gets back."""

import math
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

from evalgate.base.errors import NEEDS_HOST_ACTION, Inconclusive
from evalgate.base.frozen import frozen
from evalgate.base.outcome import Outcome
from evalgate.base.processes import Child
from evalgate.base.records import CheckResult, Turn, Usage
from evalgate.base.text import joined, unique_names
from evalgate.config.runtime import Runtime
from evalgate.gate.scheduling import Pace
from evalgate.suite.external import URL_VARIABLE
from evalgate.suite.matching import KnownCase

_LOG_SHOWN = 2000
_TOKENS = "total_tokens"
_COST = "total_cost_usd"

Numbers = Sequence[tuple[str, float]]  # what a test recorded, each with its name


@frozen
class Order:
    """One run of a tool. It may run more than is wanted, and fewer trials."""

    url: str | None
    trials: Mapping[str, int] | None = None  # how many, by the case's name; None on the first run, of every case
    filters: Sequence[str] = ()  # only the cases whose name holds one of these are wanted
    done: Collection[str] = ()  # the names of cases that a resumed run has results for, so not wanted
    allowed_outages: float = 1  # the share of the cases; with more, a figure of the whole run means nothing


class ToolBroke(Inconclusive):
    """The tool's run as a whole cannot be trusted."""


@dataclass
class Results:
    """What one run of a tool reported. It is filled in as far as the run got, even if that breaks off."""

    plan: dict[str, str] | None = None  # each case's digest, by name; None unless all the cases are known
    outcomes: dict[str, list[Outcome]] = field(default_factory=lambda: defaultdict(list))  # by the case's name
    details: dict[str, str] = field(default_factory=dict)  # by name, a digest of what a case's own digest leaves out
    fingerprints: dict[str, str] = field(default_factory=dict)  # by name, where that alone does not identify a case
    numbered: dict[str, list[str]] = field(default_factory=dict)  # by name, as in `KnownCase`
    repeats: int = 1  # how often the tool itself ran every case
    retried: dict[str, list[Outcome]] = field(
        default_factory=dict
    )  # by name, its other attempts beside the deciding one
    gaps: dict[str, str] = field(default_factory=dict)  # why tests may not have run, by how their names start
    skipped: set[str] = field(default_factory=set)  # those where a skip that the team adds would change the digests
    interdependent: bool = False  # a case's result may rest on those that ran before it
    keeps_state: bool = False  # the team's code was seen to remember something of one case in the next
    unreported_titles: set[str] = field(default_factory=set)  # of tests that a file holds, which ran without them
    objection: ToolBroke | None = None  # the outcomes hold, but the run as a whole must not be green
    on_progress: Callable[[], None] | None = None  # it may take outcomes away

    def known_cases(self) -> list[KnownCase]:
        """With the tool's names as their ids."""
        return [
            KnownCase(name, "", digest, details=self.details.get(name), fingerprint=self.fingerprints.get(name))
            for name, digest in (self.plan or {}).items()
        ]

    def report(self) -> None:
        """A tool may call it at any time once there is a plan, so that what it has so far is stored."""
        if self.on_progress:
            self.on_progress()


class Failure(NamedTuple):
    """A failed assertion."""

    message: str
    place: str = ""  # a digest of the code that failed; empty if that is unknown
    expected: str = "to pass"
    reason: str | None = None  # a metric's


class Tool(ABC):
    program: ClassVar[str | None] = None  # the executable that it needs

    def __init__(self, arguments: Sequence[str], runtime: Runtime) -> None:
        self.arguments = arguments
        self.runtime = runtime
        self._children = runtime.children(quiet=True)
        self._scratch = tempfile.TemporaryDirectory(prefix="evalgate-", ignore_cleanup_errors=True)
        self.scratch = Path(self._scratch.name)

    @property
    def pace(self) -> Pace:
        return "whole"

    @property
    def where_it_ran(self) -> str:
        """A sentence without its stop. The wrong folder is a common cause of failures."""
        return f"It ran in `{self.runtime.folder}`; `working_directory` on the eval names another folder"

    @abstractmethod
    async def run(self, order: Order, results: Results) -> None:
        """Raises ToolBroke."""

    def removed_among(self, names: Sequence[str], reported: Sequence[str]) -> list[str]:
        """Of the tests that its last run lacked, those that the team is seen to have removed."""
        return []

    async def execute(self, command: str | Sequence[str], url: str | None, **variables: str) -> Child:
        """Runs a command to its end. If the wait is cancelled, it is killed."""
        child = await self.start(command, url, **variables)
        try:
            child.write(b"", last=True)
            await child.ended()
        finally:
            child.kill()
        return child

    async def start(self, command: str | Sequence[str], url: str | None, **variables: str) -> Child:
        """Starts a shell command, or `program` with these arguments. All that it prints is its log."""
        if isinstance(command, str):
            words = ["/bin/sh", "-c", f"exec >&2\n{command}"]
        else:
            program = find_program(self.program or "", self.runtime.folder, self.runtime.search_path)
            words = ["/bin/sh", "-c", 'exec "$@" >&2', "sh", program or "", *command]
        variables |= {"PATH": _search_path(self.runtime.folder, self.runtime.search_path), "NO_COLOR": "1"}
        if url:
            variables[URL_VARIABLE] = url
        try:
            return await self._children.start(words, variables)
        except (OSError, ValueError) as error:
            raise ToolBroke(f"the command could not be started: {error}") from None

    def broke(self, cause: str, child: Child, advice: str = "Run it by hand to see why") -> ToolBroke:
        """The error to raise, with the end of the child's log after its advice."""
        machine = self.runtime.machine
        if machine.in_container:
            advice = NEEDS_HOST_ACTION
        advice += f". {self.where_it_ran}"
        log = machine.console.redactor.text(joined("\n", *child.last_lines))
        if log and not self.runtime.private:
            advice += f". Its log ends:\n{log[-_LOG_SHOWN:]}"
        return ToolBroke(cause, advice)

    async def aclose(self) -> None:
        await self._children.aclose()
        self._scratch.cleanup()


def find_program(name: str, folder: Path, search_path: str) -> str | None:
    path = shutil.which(name, path=_search_path(folder, search_path))
    if path is None:
        return None
    return os.path.abspath(path)


def _search_path(folder: Path, inherited: str) -> str:
    """PATH as npm's scripts have it: led by each `node_modules/.bin` in or above the folder."""
    folder = folder.resolve()
    candidates = [parent / "node_modules/.bin" for parent in (folder, *folder.parents)]
    bins = [str(candidate) for candidate in candidates if candidate.is_dir()]
    return os.pathsep.join([*bins, inherited])


def verdict_outcome(tool: str, failures: Sequence[Failure], seconds: float | None, numbers: Numbers) -> Outcome:
    """The outcome of a test that passed or failed. Its numbers are scores, except for its tokens and its cost."""
    usage = None
    tokens = _total(numbers, _TOKENS)
    if tokens is not None:
        usage = Usage(input_tokens=round(tokens), output_tokens=0)
    turn = Turn(message="", latency_s=seconds, usage=usage, cost_usd=_total(numbers, _COST))
    scores = [score_of(tool, name, value) for name, value in numbers if name not in (_TOKENS, _COST)]
    return Outcome([turn], [*_verdicts(tool, failures), *scores])


def _verdicts(tool: str, failures: Sequence[Failure]) -> list[CheckResult]:
    """One for each failure, with an id that says where it failed, if that is known."""
    passed = CheckResult(kind=tool, name=tool, turn=0, passed=True, expected="to pass")
    verdicts = []
    for failure, place in zip(failures, unique_names(failure.place for failure in failures), strict=True):
        check_id = check_id_of(tool, place) if failure.place else ""
        failed = {"id": check_id, "passed": False, "actual": failure.message, "reason": failure.reason}
        verdicts.append(passed.model_copy(update=failed | {"expected": failure.expected}))
    return verdicts or [passed]


def to_pass(statement: str | None) -> str:
    """What is expected of a test that failed at this statement."""
    return joined(": ", "to pass", " ".join((statement or "").split()))


def shown_path(path: Path, runtime: Runtime) -> str:
    """As the config's own path is shown. A file of the base branch's tree has the path of its twin."""
    if runtime.tree and path.is_relative_to(runtime.tree.folder.resolve()):
        path = runtime.tree.workspace / path.relative_to(runtime.tree.folder.resolve())
    return Path(os.path.relpath(path)).as_posix()


def check_id_of(tool: str, digest: str) -> str:
    """From a digest of an assertion's code or definition, which is the same in every trial and on both sides."""
    return f"{tool}@{digest}"


def _total(numbers: Numbers, wanted: str) -> float | None:
    """The sum of the numbers of this name. None if there is none, or if one is negative or not finite."""
    values = [value for name, value in numbers if name == wanted]
    if values and all(0 <= value < math.inf for value in values):
        return sum(values)
    return None


def score_of(tool: str, name: str, value: float) -> CheckResult:
    if math.isfinite(value):
        return CheckResult(kind=tool, name=name, turn=0, soft=True, expected="a score", passed=True, score=value)
    return CheckResult(
        kind=tool, name=name, turn=0, soft=True, expected="a score", passed=None, reason=f"it is {value}"
    )
