"""A program that is run once for each turn: one JSON object in, and text or one JSON object out."""

import asyncio
import json
import re
import sys
from contextlib import suppress
from typing import Any

from evalgate.base.errors import NEEDS_HOST_ACTION, AttemptFailed
from evalgate.base.json_values import parse_json
from evalgate.base.time_limits import TimeLimit
from evalgate.config.runtime import Runtime
from evalgate.targets.agent import Agent, CaseInputs, Session
from evalgate.targets.config import TargetConfig
from evalgate.targets.program import ProgramProtocol, ProgramSession

_MOST_TRIED = 200  # of the lines that start like a mapping


class Command(ProgramProtocol):
    keys = ProgramProtocol.keys | {"command"}

    def connect(self, runtime: Runtime) -> Agent:
        return _CommandAgent(self.config, runtime)

    def validate(self) -> None:
        if not self.config.command:
            raise ValueError('nothing says what to run. Set `command`, such as `command: "node agent.mjs"`')

    def location(self) -> str:
        return self.config.command or ""


class _CommandAgent(Agent):
    def __init__(self, config: TargetConfig, runtime: Runtime) -> None:
        self.config = config
        self.runtime = runtime
        self.children = runtime.children()
        self.places = asyncio.Semaphore(config.concurrency or sys.maxsize)

    def open_session(self, case: CaseInputs, limit: TimeLimit) -> Session:
        return _CommandSession(self, case, limit)

    async def aclose(self) -> None:
        await self.children.aclose()


class _CommandSession(ProgramSession):
    def __init__(self, agent: _CommandAgent, case: CaseInputs, limit: TimeLimit) -> None:
        super().__init__(agent.config, case)
        self._agent = agent
        self._limit = limit

    async def prepare(self) -> None:
        with self._limit.paused():
            await self._agent.places.acquire()

    async def answer(self, request: bytes) -> Any:
        agent = self._agent
        try:
            child = await agent.children.run(agent.config.command or "", request)
        except OSError as error:
            message = f"the command could not be started: {error.strerror}"
            raise AttemptFailed("connection", message, retryable=True) from None
        finally:
            agent.places.release()
        printed = child.output.decode(errors="replace").removesuffix("\n")
        if child.code or child.overflowed:
            message = f"the command {child.ending}"
            if agent.runtime.machine.in_container:
                message += f". {NEEDS_HOST_ACTION}"
            detail = "\n".join(child.last_lines) or printed
            raise AttemptFailed("error_event", message, detail or None, retryable=True)
        if not child.output:
            raise AttemptFailed("bad_reply", "the command printed nothing. Print the reply to standard output")
        return _mapping_in(printed) or printed


def _mapping_in(printed: str) -> dict[str, Any] | None:
    """The last answer in JSON among the printed lines.

    Logs around it would otherwise turn all of the output into the reply, its context and the calls' arguments too.
    """
    starts = [match.start() for match in re.finditer(r"^\{", printed, re.MULTILINE)]
    for start in reversed(starts[-_MOST_TRIED:]):
        with suppress(ValueError, RecursionError):
            _, end = json.JSONDecoder().raw_decode(printed, start)
            answer: dict[str, Any] = parse_json(printed[start:end])
            if "reply" in answer or (answer and answer.keys() <= {"tool_calls", "context", "usage", "error"}):
                return answer
    return None
