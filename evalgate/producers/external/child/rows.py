"""Which row of the team's data a test has reached in a loop, or picks by a number.

A value may be an agent's reply, which differs in each trial. So only those count that the source shows to be data.
"""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import inspect
import linecache
import re
from collections import defaultdict
from types import FrameType
from typing import Any

from .digests import digest_of, function_of, in_full, parameters_of

# What reads, builds or arranges data. Not `range`, whose rounds may all ask the same.
_READER = re.compile(
    r"enumerate|zip|sorted|reversed|list|tuple|dict|items|keys|values|open|with_name|join|dirname|resolve|glob|iterdir"
    r"|splitlines|strip|_?(safe_)?(load|read)\w*|\w*(cases|rows|dataset|examples)|[A-Z]\w*"
)
_REPLY = re.compile(
    r"(?!expected|reference).*(actual|output|respons|repl[yi]|answer|result|completion|score|calls|chunks|events"
    r"|latency|cost|usage|time)",
    re.I,
)
_MUTATORS = ("append", "extend", "insert", "add", "update", "setdefault")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def loop_rows(frame: FrameType, line: int) -> list[str]:
    """A digest for each loop over data that is around this line."""
    scope = _scope_of(frame.f_code.co_filename, frame.f_code.co_name, line)
    variables = {**frame.f_globals, **frame.f_locals}
    rows = []
    for loop in scope.loops:
        if loop.lineno <= line <= (loop.body[-1].end_lineno or 0):
            values = {name: variables.get(name) for name in _stored_names(loop.target)}
            row = [value for name, value in values.items() if scope.is_data(ast.Name(name))]
            row = row or list(scope.picked_by(values, variables).values())
            if row:
                rows.append(_digest(row))
    return rows


def picked_row(item: Any) -> str | None:
    """A digest of what `ROWS[i]` holds, where `i` is a parameter, and of the other parameters."""
    parameters = parameters_of(item)
    function = inspect.unwrap(function_of(item))
    if int not in map(type, parameters.values()) or not inspect.isfunction(function):
        return None
    code = function.__code__
    picked = _scope_of(code.co_filename, code.co_name, code.co_firstlineno).picked_by(parameters, function.__globals__)
    if not picked:
        return None
    return _digest([picked.get(name, value) for name, value in sorted(parameters.items())])


def _digest(value: Any) -> str:
    return digest_of(in_full(_without_replies(value)))


def _without_replies(value: Any) -> Any:
    """A row may also hold what the agent answered, and an object such as a metric what it made of that."""
    if isinstance(value, dict):
        return {key: _without_replies(item) for key, item in value.items() if not _REPLY.match(str(key))}
    if isinstance(value, (list, tuple)):
        return [_without_replies(item) for item in value]
    if dataclasses.is_dataclass(value) or hasattr(type(value), "model_fields") or isinstance(value, enum.Enum):
        return value
    if hasattr(value, "__dict__"):
        return getattr(value, "__name__", type(value).__name__)
    return value


class _Scope:
    """A function, and the module around it."""

    def __init__(self, module: ast.Module, function: ast.AST) -> None:
        self.loops = [node for node in ast.walk(function) if isinstance(node, ast.For)]
        self._sources = _sources_in([node for node in module.body if not isinstance(node, (*_FUNCTIONS, ast.ClassDef))])
        self._sources.update(_sources_in([function]))
        self._changed = _changed_names(module)
        self._lookups = {  # the names in each `table[index]`
            (node.value.id, node.slice.id)
            for node in ast.walk(function)
            if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name) and isinstance(node.slice, ast.Name)
            if self.is_data(node.value)
        }

    def picked_by(self, indexes: dict[str, Any], variables: dict[str, Any]) -> dict[str, list[Any]]:
        """The rows that each of these picks from the tables among `variables`."""
        picked = defaultdict(list)
        for table, index in sorted(self._lookups):
            rows, number = variables.get(table), indexes.get(index)
            if isinstance(rows, (list, tuple)) and type(number) is int and 0 <= number < len(rows):
                picked[index].append(rows[number])
        return picked

    def is_data(self, node: ast.AST, followed: tuple[str, ...] = ()) -> bool:
        """An argument or an import is, unless its name says otherwise."""
        if isinstance(node, ast.Name):
            if node.id in followed:
                return True
            if node.id in self._changed:
                return False
            if node.id not in self._sources:
                return not _REPLY.match(node.id)
            return all(source and self.is_data(source, (*followed, node.id)) for source in self._sources[node.id])
        if isinstance(node, ast.Attribute) and _REPLY.match(node.attr):
            return False
        if isinstance(node, ast.keyword) and _REPLY.match(node.arg or ""):  # no digest holds that field
            return True
        if isinstance(node, ast.Call) and not _READER.fullmatch(_name_of(node)):
            return False
        return all(self.is_data(part, followed) for part in ast.iter_child_nodes(node))


def _name_of(call: ast.Call) -> str:
    return str(getattr(call.func, "id", getattr(call.func, "attr", "")))


def _sources_in(statements: list[Any]) -> dict[str, list[ast.AST | None]]:
    """The expressions that each variable gets its values from. None for a counter."""
    sources: dict[str, list[ast.AST | None]] = defaultdict(list)
    for statement in statements:
        for node in ast.walk(statement):
            fields = vars(node)
            targets = [fields.get("targets"), fields.get("target"), fields.get("optional_vars")]
            for target, source in _columns(node) or [(targets, fields.get("value") or fields.get("iter"))]:
                for name in _stored_names(target):
                    sources[name].append(source or fields.get("context_expr"))
    return sources


def _columns(node: ast.AST) -> list[tuple[Any, Any]]:
    """Of a loop over `zip` or `enumerate`, each variable with its own source."""
    if not (isinstance(node, ast.For) and isinstance(node.target, ast.Tuple) and isinstance(node.iter, ast.Call)):
        return []
    sources: dict[str, list[ast.AST | None]] = {"zip": [*node.iter.args], "enumerate": [None, *node.iter.args]}
    columns = sources.get(_name_of(node.iter), [])
    return [(target, columns[number]) for number, target in enumerate(node.target.elts[: len(columns)])]


def _stored_names(target: Any) -> list[str]:
    if isinstance(target, ast.Name):
        return [target.id]
    if isinstance(target, (ast.Tuple, ast.List)):
        return _stored_names(target.elts)
    if isinstance(target, list):
        return [name for part in target for name in _stored_names(part)]
    return []


@functools.lru_cache(maxsize=32)
def _changed_names(module: ast.Module) -> set[str]:
    """Those of the values that are added to or written into, anywhere."""
    names = set()
    for node in ast.walk(module):
        if isinstance(node, ast.Global):
            names.update(node.names)
        is_written = isinstance(getattr(node, "ctx", None), ast.Store) or getattr(node, "attr", None) in _MUTATORS
        if is_written and isinstance(node, (ast.Subscript, ast.Attribute)):
            owner = node.value
            while isinstance(owner, (ast.Subscript, ast.Attribute)):
                owner = owner.value
            names.update(_stored_names(owner))
    return names - {"os"}  # whose `environ` is no table


@functools.lru_cache(maxsize=32)
def _scope_of(path: str, name: str, line: int) -> _Scope:
    module = parsed(path)
    functions = [node for node in ast.walk(module) if isinstance(node, _FUNCTIONS) and node.name == name]
    around = [function for function in functions if line <= (function.end_lineno or 0)]
    return _Scope(module, min(around, key=lambda function: function.lineno, default=ast.Pass()))


@functools.lru_cache(maxsize=32)
def parsed(path: str) -> ast.Module:
    """Empty if the file is no Python."""
    try:
        return ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])
