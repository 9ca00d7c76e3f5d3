"""The agent seam: open a session, send a message and get a turn, and say what a turn can report."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from evalgate.base.attachments import Files
from evalgate.base.errors import Problem
from evalgate.base.frozen import frozen
from evalgate.base.records import Turn
from evalgate.base.time_limits import TimeLimit
from evalgate.config import jsonpath
from evalgate.config.columns import Columns
from evalgate.config.runtime import Runtime

if TYPE_CHECKING:
    from evalgate.targets.config import TargetConfig


AddressKey = Literal["url", "agent"]  # the key, and the flag, that say which agent to test


@frozen(slots=True)
class Simulation:
    """A user for a model to play."""

    goal: str
    persona: str | None
    max_turns: int  # the agent's, the first included


@frozen(slots=True, kw_only=True)
class CaseInputs:
    """What a session may know of its case, beside the messages."""

    row: Columns
    system: str | None = None
    history: Sequence[Mapping[str, Any]] = ()  # messages that stand before the first turn
    history_files: Mapping[int, Files] | None = None  # by the index of their message
    simulation: Simulation | None = None
    checked_columns: Collection[str] = ()  # those that the case's checks read
    has_ban: bool = False


@frozen(slots=True)
class TraceContext:
    """What ties an agent's spans to one turn."""

    traceparent: str  # W3C's header
    variables: Mapping[str, str]  # for a program that is started for this turn


class Session(ABC):
    trace_context: TraceContext | None = None  # of the next turn, which hands it to the agent

    @abstractmethod
    async def send(self, message: str, tool_results: Mapping[str, Any], files: Files = ()) -> Turn:
        """Raises AttemptFailed."""

    def broken_turn(self, message: str) -> Turn:
        """What was seen of a turn that broke off."""
        return Turn(message=message, unanswered=True)

    async def aclose(self) -> None: ...  # noqa: B027 (optional)


class Agent(ABC):
    """One target, for the length of a run."""

    @abstractmethod
    def open_session(self, case: CaseInputs, limit: TimeLimit) -> Session:
        """A conversation that shares nothing with any other."""

    async def wait_until_ready(self, seconds_left: float, *, in_container: bool) -> None:  # noqa: B027 (optional)
        """Raises Inconclusive if it will not take messages."""

    async def aclose(self) -> None: ...  # noqa: B027 (optional)


@dataclass
class TargetProtocol(ABC):
    """What a value of `protocol:` stands for, as far as the settings alone tell."""

    config: "TargetConfig"
    keys: ClassVar[frozenset[str]] = frozenset()  # the target's keys that it takes
    addressed_by: ClassVar[AddressKey | None] = None
    rendered_keys: ClassVar[tuple[str, ...]] = ()  # those of its keys in which `{{ }}` is filled in
    takes_tool_results: ClassVar[bool] = True
    runs_from_workspace: ClassVar[bool] = False  # what answers is in the repository's own files
    hands_over_row: ClassVar[bool] = False  # so it cannot tell which columns are read
    concurrency: ClassVar[int | None] = None  # the default, where its servers are known to take few requests

    @abstractmethod
    def validate(self) -> None:
        """Raises ValueError for a target that cannot work."""

    def mistake_in(self, folder: Path) -> Problem | None:
        """What is wrong with the files that it names."""
        return None

    @abstractmethod
    def location(self) -> str:
        """What outputs name as tested."""

    def address(self) -> str:
        """A text that is the same for two targets that reach the same deployment."""
        return self.location()

    @abstractmethod
    def reply_reports(self) -> set[str]:
        """Which of "tools" and "usage" its replies report."""

    def reports(self) -> set[str]:
        """Which of those its turns report."""
        if self.config.traces:
            return {"tools", "usage"}
        return self.reply_reports()

    def unseen_calls(self) -> Problem | None:
        """The tool calls and tokens that its turns leave out, though it reports others."""
        return None

    def sends_system(self) -> bool:
        """Whether a dataset's system prompt reaches the agent."""
        return "system" in self.keys

    def why_no_history(self) -> Problem | None:
        """What keeps it from taking messages that stand before a case's first turn."""
        return Problem(f"protocol `{self.config.protocol}` carries no history", "Use `turns` instead")

    def why_no_files(self, folder: Path) -> Problem | None:
        """What keeps it from taking any file with a message."""
        return Problem(f"protocol `{self.config.protocol}` carries no files", "Use a protocol that does")

    def why_unsendable(self, files: Files, row: Columns) -> Problem | None:
        """What keeps it from taking these files with one message, though it takes some."""
        return None

    def why_last_turn_fails(self, case: CaseInputs, turns: Sequence[Files]) -> Problem | None:
        """Whether its request would lose an earlier file, or needs one that it lacks. `turns` has each turn's files."""
        return None

    def declared_tools(self) -> list[dict[str, Any]]:
        """The tools that its requests offer the model."""
        body = self.config.body
        if not isinstance(body, dict) or not isinstance(body.get("tools"), list):
            return []
        return [tool for tool in body["tools"] if isinstance(tool, dict)]

    def row_columns(self, folder: Path) -> set[str]:
        """The dataset columns that it sends."""
        return set()

    def secret_columns(self) -> set[str]:
        """The dataset columns that it sends as credentials."""
        return set()

    @classmethod
    def check_path(cls, path: str) -> str:
        """Raises ValueError unless `reply`, `tool_calls` or `context` can have this value."""
        return jsonpath.checked(path)

    def why_unanswerable(self, cases: Sequence[CaseInputs], most_turns: int) -> Problem | None:
        """What keeps it from answering one eval's cases."""
        return None


class AgentProtocol(TargetProtocol):
    """A protocol that has an agent to call, as all but `recorded` do."""

    @abstractmethod
    def connect(self, runtime: Runtime) -> Agent: ...
