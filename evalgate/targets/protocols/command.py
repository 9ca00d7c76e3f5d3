"""A program that is run once for each turn: one JSON object in, and text or one JSON object out."""

import asyncio
import sys
from contextlib import suppress
from typing import Any

from evalgate.base.errors import NEEDS_HOST_ACTION, TryFailed
from evalgate.base.json_values import parse_json
from evalgate.base.time_limit import TimeLimit
from evalgate.config.runtime import Runtime
from evalgate.targets.agent import Agent, CaseInputs, Session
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
        self.config, self.runtime = config, runtime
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
            raise TryFailed(
                "connection", f"the command could not be started: {error.strerror}", retryable=True
            ) from None
        finally:
            agent.places.release()
        printed = child.output.decode(errors="replace").removesuffix("\n")
        if child.code or child.overflowed:
            advice = f". {NEEDS_HOST_ACTION}" if agent.runtime.settings.in_container else ""
            said = "\n".join(child.last_lines) or printed
            raise TryFailed("error_event", f"the command {child.ending}{advice}", said or None, retryable=True)
        if not child.output:
            raise TryFailed("bad_reply", "the command printed nothing. Print the reply to standard output")
        # Logs before the mapping would otherwise turn all of it into the reply, the calls' arguments too.
        for text in (printed, printed.rpartition("\n")[2]):
            with suppress(ValueError):
                if isinstance(answer := parse_json(text), dict) and ("reply" in answer or answer.keys() == {"error"}):
                    return answer
        return printed
