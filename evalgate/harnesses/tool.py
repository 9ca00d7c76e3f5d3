"""What evalgate asks of another tool, and what it gets back."""

import math
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from evalgate.base.errors import NEEDS_HOST_ACTION, Inconclusive
from evalgate.base.outcome import Outcome
from evalgate.base.processes import Child
from evalgate.base.records import CheckResult, Turn, Usage
from evalgate.config.runtime import Runtime
from evalgate.config.settings import Settings
from evalgate.gate.regression import Pace

URL_VARIABLE = "EVALGATE_URL"
_LOG_SHOWN = 2000


@dataclass(frozen=True)
class Order:
    """One run of a tool. It may run more than is wanted, and fewer trials."""

    url: str | None
    trials: Mapping[str, int] | None = None  # by the case's name; null on the first run, which is for all
    filters: Sequence[str] = ()  # only the cases whose name holds one of these are wanted
    done: Collection[str] = ()  # these are not


@dataclass
class Results:
    """Filled in as far as a run got, even one that breaks off."""

    plan: dict[str, str] | None = None  # each case's digest, by name; null unless it is known to be whole
    outcomes: dict[str, list[Outcome]] = field(default_factory=lambda: defaultdict(list))


class ToolBroke(Inconclusive):
    """The tool's run as a whole cannot be trusted."""


class Tool(ABC):
    program: ClassVar[str | None] = None  # the executable that it needs
    pace: Pace = "single"

    def __init__(self, arguments: Sequence[str], runtime: Runtime) -> None:
        self.arguments = arguments
        self.runtime = runtime
        self._children = runtime.children(quiet=True)
        self._scratch = tempfile.TemporaryDirectory(prefix="evalgate-", ignore_cleanup_errors=True)
        self.scratch = Path(self._scratch.name)

    @abstractmethod
    async def run(self, order: Order, results: Results) -> None:
        """Raises ToolBroke."""

    async def execute(self, command: str | Sequence[str], url: str | None, **variables: str) -> Child:
        """A shell command, or the arguments of `program`. All that it prints is its log."""
        if isinstance(command, str):
            words = ["/bin/sh", "-c", f"exec >&2\n{command}"]
        else:
            program = find_program(self.program or "", self.runtime.folder, self.runtime.settings)
            words = ["/bin/sh", "-c", 'exec "$@" >&2', "sh", program or "", *command]
        variables |= {"PATH": _search_path(self.runtime.folder, self.runtime.settings), "NO_COLOR": "1"}
        try:
            return await self._children.run(words, variables=variables | ({URL_VARIABLE: url} if url else {}))
        except (OSError, ValueError) as error:
            raise ToolBroke(f"the command could not be started: {error}") from None

    def broke(self, what: str, child: Child, advice: str = "Run it by hand to see why") -> ToolBroke:
        settings = self.runtime.settings
        advice = NEEDS_HOST_ACTION if settings.in_container else advice
        log = settings.console.redactor.text("\n".join(filter(None, child.last_lines)))[-_LOG_SHOWN:]
        return ToolBroke(f"{what}. {advice}" + (f". Its log ends:\n{log}" if log and not self.runtime.private else ""))

    async def aclose(self) -> None:
        await self._children.aclose()
        self._scratch.cleanup()


def find_program(name: str, folder: Path, settings: Settings) -> str | None:
    found = shutil.which(name, path=_search_path(folder, settings))
    return found and os.path.abspath(found)


def _search_path(folder: Path, settings: Settings) -> str:
    """As npm's scripts have it."""
    bins = (each / "node_modules/.bin" for each in (folder.resolve(), *folder.resolve().parents))
    return os.pathsep.join([*(str(each) for each in bins if each.is_dir()), settings.environ.get("PATH", os.defpath)])


def tested(tool: str, failure: str | None, seconds: float | None, numbers: Sequence[tuple[str, float]]) -> Outcome:
    """A test that ran to its verdict. Its numbers are scores, but for those that name a measure."""
    measures = {name: [value for each, value in numbers if each == name] for name in ("total_tokens", "total_cost_usd")}
    tokens, cost_usd = (
        sum(own) if own and all(0 <= each < math.inf for each in own) else None for own in measures.values()
    )
    usage = None if tokens is None else Usage(input_tokens=round(tokens), output_tokens=0)
    verdict = CheckResult(kind=tool, name=tool, turn=0, passed=failure is None, expected="to pass", actual=failure)
    scores = [score_of(tool, name, value) for name, value in numbers if name not in measures]
    return Outcome([Turn(message="", latency_s=seconds, usage=usage, cost_usd=cost_usd)], [verdict, *scores])


def score_of(tool: str, name: str, value: float) -> CheckResult:
    graded = {"passed": True, "score": value} if math.isfinite(value) else {"passed": None, "reason": f"it is {value}"}
    return CheckResult(kind=tool, name=name, turn=0, soft=True, expected="a score", **graded)


def distinct(names: Iterable[str]) -> Iterator[str]:
    """The second of a name becomes `name~2`."""
    copies: Counter[str] = Counter()
    for name in names:
        unique = name
        while unique in copies:
            copies[name] += 1
            unique = f"{name}~{copies[name]}"
        copies[unique] = 1
        yield unique
