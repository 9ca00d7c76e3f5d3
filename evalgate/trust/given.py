"""Has the engine grade conversations that are given to it, with no agent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from evalgate.base.errors import TryFailed
from evalgate.base.records import Attempt, Turn
from evalgate.base.time_limit import TimeLimit
from evalgate.config.runtime import Runtime
from evalgate.run.plan import Job
from evalgate.suite.types import Eval, Suite
from evalgate.targets.agent import Agent, CaseInputs, Session
from evalgate.targets.config import TargetConfig
from evalgate.targets.target import Target

_TARGET = "given"


@dataclass(frozen=True)
class Given:
    suite: Suite  # with only the cases to grade
    conversations: Mapping[str, Sequence[Turn]]  # by case id
    with_models: bool = True  # false: the checks that need a judge go ungraded

    def agent_for(self, runtime: Runtime, job: Job) -> Agent:
        return _Conversation(list(self.conversations[job.case.id]))


class GradeGiven(Protocol):
    def __call__(self, given: Given) -> Iterator[Attempt]:
        """The last try of each case that it got to."""


def suite_of(evals: Sequence[Eval], suite: Suite) -> Suite:
    once = (replace(eval_, targets=(_TARGET,), repeats=1, min_passes=None, skip=None) for eval_ in evals)
    targets = {_TARGET: Target(_TARGET, TargetConfig(protocol="recorded"))}
    config = suite.config.model_copy(update={"server": None})
    return replace(suite, config=config, evals=tuple(once), targets=targets, baseline_targets={}, baseline_server=None)


@dataclass
class _Conversation(Agent, Session):
    calls_agent = False

    left: list[Turn]

    def open_session(self, case: CaseInputs, limit: TimeLimit) -> Session:
        return self

    def stored_message(self) -> str | None:
        return self.left[0].message if self.left else None

    async def send(self, message: str, tool_results: Mapping[str, Any]) -> Turn:
        if not self.left:
            raise TryFailed("eval_error", "the eval sends more messages than there are replies to", source="eval")
        return self.left.pop(0).model_copy(update={"message": message})
