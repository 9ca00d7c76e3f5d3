"""Where a test failed, for the reviewer. Unlike pytest's own tracebacks, these hold no values of arguments."""

from __future__ import annotations

import ast
import inspect
import linecache
import os
import textwrap
import traceback
from types import TracebackType
from typing import Any

from .digests import function_of
from .files import is_teams
from .rows import parsed

_MOST_SOURCE_LINES = 12


def where_it_failed(item: Any, error: BaseException) -> dict[str, Any]:
    """The test's own statement that failed, or else a fixture's, and the traceback from there."""
    entry = _first_entry_to_show(item, error.__traceback__)
    if entry is None:
        return {}
    path = entry.tb_frame.f_code.co_filename
    text = "".join(traceback.format_exception(type(error), error, entry))
    return {
        "file": os.path.realpath(path),
        "line": entry.tb_lineno,
        "source": _statement_at(path, entry.tb_lineno),
        "traceback": text.replace(f'File "{item.config.invocation_params.dir}{os.sep}', 'File "').rstrip(),
    }


def _first_entry_to_show(item: Any, entry: TracebackType | None) -> TracebackType | None:
    own_code = getattr(inspect.unwrap(function_of(item)), "__code__", None)
    first_of_the_teams = None
    while entry:
        code = entry.tb_frame.f_code
        if code is own_code:
            return entry
        if first_of_the_teams is None and is_teams(code.co_filename):
            first_of_the_teams = entry
        entry = entry.tb_next
    return first_of_the_teams


def _statement_at(path: str, line: int) -> str:
    """All its lines, unless it has a body."""
    first = last = line
    for node in ast.walk(parsed(path)):
        if not isinstance(node, ast.stmt) or hasattr(node, "body") or hasattr(node, "cases"):
            continue
        if node.lineno <= line <= (node.end_lineno or node.lineno):
            first, last = node.lineno, node.end_lineno or node.lineno
    lines = linecache.getlines(path)[first - 1 : last]
    return textwrap.dedent("".join(lines[:_MOST_SOURCE_LINES])).strip()
