"""A program that is run once for each turn: one JSON object in, and text or one JSON object out."""

import asyncio
import json
import sys
from itertools import dropwhile
from typing import Any

from evalgate.base.errors import NEEDS_HOST_ACTION, AttemptFailed
from evalgate.base.time_limits import TimeLimit
from evalgate.config.runtime import Runtime
from evalgate.targets.agent import Agent, CaseInputs, Session
from evalgate.targets.command_output import answer_in
from evalgate.targets.config import TargetConfig
from evalgate.targets.program import ProgramProtocol, ProgramSession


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
        variables = self.trace_context.variables if self.trace_context else None
        try:
            child = await agent.children.run(agent.config.command or "", request, variables)
        except OSError as error:
            message = f"the command could not be started: {error.strerror}"
            raise AttemptFailed("connection", message, retryable=True) from None
        finally:
            agent.places.release()
        if child.code or child.overflowed:
            message = f"the command {child.ending}"
            if agent.runtime.machine.in_container:
                message += f". {NEEDS_HOST_ACTION}"
            printed = "\n".join(child.last_lines) or child.output.decode(errors="replace").removesuffix("\n")
            if exception := _python_exception(printed):
                raise AttemptFailed("error_event", message, exception, retryable=True, traceback=printed)
            raise AttemptFailed("error_event", message, printed or None, retryable=True)
        return answer_in(child.output, json.loads(request))


def _python_exception(printed: str) -> str:
    """What follows the last frame of a Python traceback, since outputs show only the start of a text."""
    _, frame, rest = printed.rpartition('\n  File "')
    if not frame:
        return ""
    return "\n".join(dropwhile(lambda line: line.startswith(" "), rest.splitlines()[1:]))
