"""A function of the team's, called in child processes of their own interpreter."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalgate.base.errors import Inconclusive, TryFailed, UsageError
from evalgate.base.processes import Child
from evalgate.base.text import joined
from evalgate.base.time_limit import TimeLimit
from evalgate.config.files import read_bytes
from evalgate.config.runtime import Runtime
from evalgate.targets.agent import Agent, CaseInputs, Session
from evalgate.targets.config import TargetConfig
from evalgate.targets.function_pool import FunctionPool, host_command, next_answer
from evalgate.targets.program import ProgramProtocol, ProgramSession

FUNCTION = re.compile(r"(.+\.py|[\w.]+):[^\W\d][\w.]*")
_DEAF = "The function declares no `messages`, so it never saw the system prompt."


class Python(ProgramProtocol):
    keys = ProgramProtocol.keys | {"function", "interpreter"}

    def connect(self, runtime: Runtime) -> Agent:
        config, tree = self.config, runtime.settings.baseline_tree
        tree = tree if tree and runtime.folder.is_relative_to(tree.folder) else None
        arguments = [config.function or "", *([str(tree.workspace)] if tree else [])]
        command = host_command(config.interpreter, runtime.folder, *arguments)
        return _FunctionAgent(config, FunctionPool(command, runtime, config.concurrency, tree.folder if tree else None))

    def validate(self) -> None:
        if not FUNCTION.fullmatch(self.config.function or ""):
            raise ValueError('`function` must name one, as `"app/agent.py:answer"` or `"app.agent:answer"` do')
        if (self.config.interpreter or "").count('"') % 2 or (self.config.interpreter or "").count("'") % 2:
            raise ValueError("`interpreter` has a quote that is never closed. Close it")

    def mistake_in(self, folder: Path) -> str | None:
        source = self.location().rpartition(":")[0]
        try:
            if source.endswith(".py"):
                read_bytes(folder / source, 2**30)
        except UsageError as error:
            return str(error).rstrip(".")
        return None

    def location(self) -> str:
        return self.config.function or ""

    def row_columns(self, folder: Path) -> set[str]:
        """None, where its file shows that it takes no `row`: a note beside a case then leaves the case as it is."""
        source, _, name = self.location().rpartition(":")
        with suppress(OSError, SyntaxError, ValueError):
            file = folder / (source if source.endswith(".py") else f"{source.replace('.', '/')}.py")
            for node in ast.parse(file.read_bytes()).body:
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
                    declared = [each.arg for each in (*node.args.args, *node.args.kwonlyargs)]
                    if not (node.decorator_list or node.args.kwarg or "row" in declared):
                        return set()
        return super().row_columns(folder)


class _FunctionAgent(Agent):
    def __init__(self, config: TargetConfig, pool: FunctionPool) -> None:
        self._config = config
        self._pool = pool

    def open_session(self, case: CaseInputs, limit: TimeLimit) -> Session:
        return _FunctionSession(self._config, case, self._pool, limit)

    async def wait_until_ready(self, seconds_left: float, *, in_container: bool) -> None:
        try:
            self._pool.give_back(await self._pool.take())
        except TryFailed as failure:
            cause = (failure.fault.detail or "").partition("\n")[0]
            raise Inconclusive(joined(". Cause: ", f"`{self._config.function}`: {failure}", cause)) from None

    async def aclose(self) -> None:
        await self._pool.aclose()


class _FunctionSession(ProgramSession):
    def __init__(self, config: TargetConfig, case: CaseInputs, pool: FunctionPool, limit: TimeLimit) -> None:
        super().__init__(config, case)
        self._pool = pool
        self._limit = limit
        self._child: Child | None = None
        self._is_answering = False

    async def prepare(self) -> None:
        if self._child is None:
            with self._limit.paused():
                self._child = await self._pool.take()
            self.warnings = (_DEAF,) if self.system and "messages" not in self._pool.takes else ()

    async def answer(self, request: bytes) -> Any:
        assert self._child
        self._is_answering = True
        self._child.last_lines.clear()
        self._child.write(request)
        try:
            answer = await next_answer(self._child)
        except TryFailed:
            self._is_answering = False
            raise
        self._is_answering = False
        return answer["result"]

    async def aclose(self) -> None:
        child, self._child = self._child, None
        if child and self._is_answering:  # its time is up
            child.kill()
        if child:
            self._pool.give_back(None if self._is_answering else child)
