"""A function of the team's, called in child processes of their own interpreter."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from evalgate.base.errors import AttemptFailed, Inconclusive, Problem, UsageError
from evalgate.base.processes import Child
from evalgate.base.time_limits import TimeLimit
from evalgate.config.files import read_bytes
from evalgate.config.runtime import Runtime
from evalgate.targets.agent import Agent, CaseInputs, Session
from evalgate.targets.config import TargetConfig
from evalgate.targets.function_pool import FunctionPool, host_command, next_answer
from evalgate.targets.program import ProgramProtocol, ProgramSession

FUNCTION = re.compile(r"(.+\.py|[\w.]+):[^\W\d][\w.]*")
_SYSTEM_UNSEEN = "The function declares no `messages`, so it never saw the system prompt."
_NEEDS_MESSAGES = "the function declares no `messages`, so no `history` or system prompt reaches it. Add that parameter"
_NEEDS_FILES = Problem("the function declares no `files`", "Add that parameter")
_FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef


class Python(ProgramProtocol):
    keys = ProgramProtocol.keys | {"function", "interpreter"}

    def connect(self, runtime: Runtime) -> Agent:
        config = self.config
        arguments = [config.function or ""]
        baseline_folder = None
        interpreter = config.interpreter
        if runtime.tree:
            interpreter = interpreter and runtime.tree.rebased(interpreter)
            arguments.append(str(runtime.tree.workspace))
            baseline_folder = runtime.tree.folder
        command = host_command(interpreter, runtime.folder, *arguments)
        pool = FunctionPool(command, runtime, config.concurrency, baseline_folder)
        return _FunctionAgent(config, pool, private=runtime.private)

    def validate(self) -> None:
        if not FUNCTION.fullmatch(self.config.function or ""):
            raise ValueError('`function` must name one, as `"app/agent.py:answer"` or `"app.agent:answer"` do')
        interpreter = self.config.interpreter or ""
        if interpreter.count('"') % 2 or interpreter.count("'") % 2:
            raise ValueError("`interpreter` has a quote that is never closed. Close it")

    def mistake_in(self, folder: Path) -> Problem | None:
        source = self.location().rpartition(":")[0]
        if not source.endswith(".py"):
            return None
        try:
            read_bytes(folder / source, 2**30)
        except UsageError as error:
            return error.problems[0]
        return None

    def location(self) -> str:
        return self.config.function or ""

    def row_columns(self, folder: Path) -> set[str]:
        """Empty where its file shows that it takes no `row`: a note beside a case then leaves the case as it is."""
        if self._may_take("row", folder):
            return super().row_columns(folder)
        return set()

    def why_no_files(self, folder: Path) -> Problem | None:
        if self._may_take("files", folder):
            return None
        return _NEEDS_FILES

    def _may_take(self, parameter: str, folder: Path) -> bool:
        """False only if the function's file shows that it does not."""
        source, _, name = self.location().rpartition(":")
        if not source.endswith(".py"):
            source = source.replace(".", "/") + ".py"
        with suppress(OSError, SyntaxError, ValueError):
            for node in ast.parse((folder / source).read_bytes()).body:
                if isinstance(node, _FunctionNode) and node.name == name and not _may_declare(node, parameter):
                    return False
        return True


def _may_declare(function: _FunctionNode, name: str) -> bool:
    if function.decorator_list or function.args.kwarg:
        return True
    return any(parameter.arg == name for parameter in (*function.args.args, *function.args.kwonlyargs))


class _FunctionAgent(Agent):
    def __init__(self, config: TargetConfig, pool: FunctionPool, *, private: bool) -> None:
        self._config = config
        self._private = private
        self._pool = pool

    def open_session(self, case: CaseInputs, limit: TimeLimit) -> Session:
        return _FunctionSession(self._config, case, self._pool, limit)

    async def wait_until_ready(self, seconds_left: float, *, in_container: bool) -> None:
        try:
            self._pool.give_back(await self._pool.take())
        except AttemptFailed as failure:
            cause = f"`{self._config.function}`: {failure}"
            first_line = (failure.fault.detail or "").partition("\n")[0]
            if first_line and self._private:
                cause += ". `report.private` keeps the cause out of this run"
            elif first_line:
                cause += f". Cause: {first_line}"
            raise Inconclusive(cause) from None

    async def aclose(self) -> None:
        await self._pool.aclose()


class _FunctionSession(ProgramSession):
    def __init__(self, config: TargetConfig, case: CaseInputs, pool: FunctionPool, limit: TimeLimit) -> None:
        super().__init__(config, case)
        self._pool = pool
        self._limit = limit
        self._child: Child | None = None
        self._is_answering = False
        self._needs_messages = bool(case.history or config.system or (case.system and case.has_ban))

    async def prepare(self) -> None:
        if self._child is None:
            with self._limit.paused():
                self._child = await self._pool.take()
        if self.has_files and "files" not in self._pool.takes:
            raise AttemptFailed("eval_error", f"the conversation has a file, but {_NEEDS_FILES}", source="eval")
        if "messages" not in self._pool.takes:
            if self._needs_messages:
                raise AttemptFailed("eval_error", _NEEDS_MESSAGES, source="eval")
            if self.system:
                self.warnings = (_SYSTEM_UNSEEN,)

    async def answer(self, request: bytes) -> Any:
        assert self._child
        self._is_answering = True
        self._child.last_lines.clear()
        request_id = uuid4().hex
        self._child.write(f"{request_id} ".encode() + request)
        try:
            answer = await next_answer(self._child, request_id)
        except AttemptFailed:
            self._is_answering = False
            raise
        self._is_answering = False
        return answer["result"]

    async def aclose(self) -> None:
        await super().aclose()
        child = self._child
        if not child:
            return
        self._child = None
        if self._is_answering:  # its time is up
            child.kill()
            self._pool.give_back(None)
        else:
            self._pool.give_back(child)
