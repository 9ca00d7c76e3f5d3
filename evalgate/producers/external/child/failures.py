"""Tells a test's failed assertions from an outage, and says where each of them failed."""

from __future__ import annotations

import ast
import functools
import traceback
from typing import Any

import pytest

from .digests import digest_of
from .files import is_teams
from .rows import loop_rows, parsed

LONGEST_MESSAGE = 20_000
# ADK's AgentEvaluator raises one AssertionError, with a line for each miss and for each run that had no model.
_ADK_HEADING = "Following are all the test failures."
_ADK_OUTAGES = ("without producing any metric results", "was not evaluated. No score")


def failed_assertions(error: BaseException, message: str, callers: tuple[str, ...] = ()) -> list[dict[str, str]]:
    """The `message` and the `place` of each. Empty if the test could not run."""
    statements = (*callers, *_teams_statements(error))
    members = getattr(error, "exceptions", None)
    if isinstance(members, tuple):  # a group
        failures = []
        for member in members:
            failures += failed_assertions(member, f"{type(member).__name__}: {member}", statements)
        return failures
    if not _is_assertion(error):
        return []
    metrics = _failed_deepeval_metrics(error)
    if metrics:
        graded = [metric for metric in metrics if metric.error is None]
        return [_failure(_describe(metric), (*statements, metric.name)) for metric in graded]
    return [_failure(message, statements)]


def _failure(message: str, statements: tuple[str, ...]) -> dict[str, str]:
    return {"message": message[:LONGEST_MESSAGE], "place": digest_of(statements) if statements else ""}


def _is_assertion(error: BaseException) -> bool:
    message = str(error)
    if isinstance(error, AssertionError) and message.startswith(_ADK_HEADING):
        lines = [line for line in message.splitlines()[1:] if line.strip()]
        return not all(_is_adk_outage(line) for line in lines)
    if isinstance(error, pytest.fail.Exception):
        return not message.startswith("Timeout")  # pytest-timeout's
    return isinstance(error, AssertionError)


def _is_adk_outage(line: str) -> bool:
    return any(outage in line for outage in _ADK_OUTAGES)


def _failed_deepeval_metrics(error: BaseException) -> Any:
    """From `assert_test` itself, since its message mixes them with the judge's own words."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "assert_test" and "failed_metrics_data" in frame.f_locals:
            return frame.f_locals["failed_metrics_data"]
    return []


def _describe(metric: Any) -> str:
    return f"{metric.name} (score: {metric.score}, threshold: {metric.threshold}, reason: {metric.reason})"


def _teams_statements(error: BaseException) -> list[str]:
    """From the test's own statement down to the helper's that failed, each with the rows of its loops."""
    statements = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        if is_teams(frame.f_code.co_filename):
            statement = _statements_by_line(frame.f_code.co_filename).get(line)
            if statement:
                statements += [statement, *loop_rows(frame, line)]
    return statements


@functools.lru_cache(maxsize=32)
def _statements_by_line(path: str) -> dict[int, str]:
    """Each without its layout and comments, and numbered among the same statements of its function."""
    by_line: dict[int, str] = {}
    _add_statements(parsed(path), by_line, earlier=[])
    return by_line


def _add_statements(parent: ast.AST, by_line: dict[int, str], earlier: list[str]) -> None:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            _add_statements(node, by_line, earlier=[])
            continue
        if isinstance(node, ast.stmt):
            # Of an `assert` without its message, and of a `with` or a loop without its body.
            text = ast.unparse(node.test if isinstance(node, ast.Assert) else node).partition("\n")[0]
            for line in range(node.lineno, (node.end_lineno or node.lineno) + 1):
                by_line[line] = f"{text} #{earlier.count(text)}"
            earlier.append(text)
        _add_statements(node, by_line, earlier)
