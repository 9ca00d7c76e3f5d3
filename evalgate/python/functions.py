"""The functions that a config names as `file.py:function`: a check, a setup or a teardown."""

import ast
import asyncio
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evalgate.base.errors import AttemptFailed, suggest
from evalgate.base.json_values import digest_of
from evalgate.base.records import Turn
from evalgate.base.text import joined
from evalgate.checks.check import Finding
from evalgate.config.columns import Columns
from evalgate.config.files import why_unreadable
from evalgate.config.runtime import Machine
from evalgate.python.loading import Imported, import_file, reporting_load_errors
from evalgate.python.matchers import finding_in
from evalgate.python.script import failure_in
from evalgate.python.view import TurnView


@dataclass
class Function:
    name: str
    digest: str
    file: Path
    call: Callable[..., Any]
    imports_digest: str

    async def check(self, row: Columns, turns: Sequence[Turn], timeout: float) -> Finding:
        view = TurnView(row, turns)
        answer = await self._run(timeout, view)
        try:
            if answer is None:  # a forgotten `return`, which `not` would turn into a pass
                raise TypeError("it gave None. Give true or false, or a score")
            return replace(finding_in(answer), reads_tools=view._reads_tools)
        except (TypeError, ValueError) as error:
            raise AttemptFailed("eval_error", str(error), source="eval") from None

    async def prepare(self, row: Columns, timeout: float) -> None:
        if inspect.signature(self.call).parameters:
            await self._run(timeout, row)
        else:
            await self._run(timeout)

    async def _run(self, timeout: float, *arguments: object) -> Any:
        """A plain function runs in a thread, so that one which blocks holds up neither the others nor the deadline."""
        try:
            async with asyncio.timeout(timeout) as limit:
                answer = await asyncio.to_thread(self.call, *arguments)
                if inspect.isawaitable(answer):
                    return await answer
                return answer
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # `sys.exit` and pytest's outcomes are no Exceptions
            if limit.expired():
                raise AttemptFailed("timeout", f"`{self.name}` took more than {timeout:g} s", source="eval") from None
            raise failure_in(self.file, str(self.file.absolute()), error, f"function `{self.name}` raised") from None


def load_function(
    reference: str, folder: Path, files: dict[tuple[Path, Path], Imported], machine: Machine, *, private: bool
) -> Function:
    """`files` holds those that are imported already, by their path and the config's folder."""
    file_name, _, name = reference.rpartition(":")
    if not file_name.endswith(".py"):
        raise ValueError(f"`{reference}` does not name a function. Write it like `checks.py:is_polite`")
    path = folder / file_name
    if not path.is_file():
        raise ValueError(str(why_unreadable(path, "No such file")))
    try:
        if (path, folder) not in files:
            with reporting_load_errors(path, machine):
                files[path, folder] = import_file(path, folder, machine, private=private)
    except AttemptFailed as failure:
        if private:
            raise ValueError(f"{failure}. `evalgate validate` shows its text") from None
        raise ValueError(joined(": ", failure.fault.message, failure.fault.detail)) from None
    file = files[path, folder]
    functions = {key: value for key, value in vars(file.module).items() if callable(value)}
    if name not in functions:
        raise ValueError(f"{path} has no function `{name}`. {suggest(name, functions)}")
    function = functions[name]
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ValueError(f"`{reference}` has a `yield`, so calling it would run nothing. Split it into plain functions")
    return Function(name, digest_of([name, ast.unparse(file.tree)]), path, function, file.imports_digest)
