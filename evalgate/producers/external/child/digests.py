"""What defines a test: its code and its parameters, as digests that are the same in every run and folder."""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import hashlib
import inspect
import json
import linecache
import os
import re
import types
from decimal import Decimal
from typing import Any

# How the fields of an object start that count for its digest. Stored baselines rest on this list.
_DEFINING_FIELDS = ("input", "user_input", "question", "query", "expected", "reference")
# The other fields count for its details, unless they hold what an agent answered at import, or when.
_VARYING_FIELD = re.compile(
    r"^_|actual|output|response|reply|result|completion|retriev|tools_called|turns|messages|latency|cost|usage|time"
)
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_DEEPEST = 6


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def definition_of(item: Any, sources: dict[Any, list[str]]) -> str:
    """`sources` keeps each function's words for its other tests."""
    function = function_of(item)
    if function not in sources:
        sources[function] = _source_words(function)
    return digest_of([sources[function], _portable(parameters_of(item))])


def details_of(item: Any) -> str | None:
    """A digest of all that its parameters hold, of what it reads in its module, and of its marks to skip it.

    None if its definition leaves out none of those.
    """
    parameters, skips = parameters_of(item), declared_skips(item)
    held, expectations = in_full(parameters), _expectations_of(function_of(item))
    if held == _portable(parameters) and not (skips or expectations):
        return None
    return digest_of([held, expectations, skips])


def function_of(item: Any) -> Any:
    function = getattr(item, "function", None)
    return getattr(function, "__func__", function)


@functools.lru_cache(maxsize=1)  # the rows of one function follow each other
def _expectations_of(function: Any) -> list[str]:
    """The source of the module's variables and asserting helpers that it names. A value may be an agent's answer."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return []
    statements = _module_statements(code.co_filename)
    found: dict[str, list[ast.stmt]] = {}
    waiting = _names_in_code(code)
    while waiting:
        name = waiting.pop()
        if name in statements and name not in found:
            found[name] = statements[name]
            for statement in found[name]:
                waiting += [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
    return [ast.unparse(statement) for name in sorted(found) for statement in found[name]]


def _names_in_code(code: types.CodeType) -> list[str]:
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names += _names_in_code(constant)
    return names


@functools.lru_cache(maxsize=1)
def _module_statements(path: str) -> dict[str, list[ast.stmt]]:
    """Its assignments, and its functions that assert, by the names that they define."""
    try:
        module = ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):
        return {}
    by_name: dict[str, list[ast.stmt]] = {}
    for statement in module.body:
        if isinstance(statement, (ast.Assign, ast.AnnAssign)):
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    by_name.setdefault(node.id, []).append(statement)
        elif isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)) and "assert" in ast.unparse(statement):
            by_name[statement.name] = [statement]
    return by_name


def declared_skips(item: Any) -> list[str]:
    """Those in the test's own file, whether or not they apply. What a conftest adds may depend on the machine."""
    marks = list(getattr(getattr(item, "callspec", None), "marks", ()))
    skips = []
    for owner in (getattr(item, name, None) for name in ("function", "cls", "module")):
        declared = getattr(owner, "pytestmark", [])
        marks += declared if isinstance(declared, (list, tuple)) else [declared]
        if getattr(owner, "__unittest_skip__", False):
            skips.append("unittest")
    return skips + [mark.name for mark in marks if mark.name in ("skip", "skipif")]


def parameters_of(item: Any) -> Any:
    return getattr(getattr(item, "callspec", None), "params", {})


def _portable(value: Any) -> Any:
    """A parameter as JSON. `repr` would not do: it may hold an address, or an answer that the agent gave at import."""
    if isinstance(value, dict):
        pairs = [[str(_portable(key)), _portable(item)] for key, item in value.items()]
        return sorted(pairs, key=str)
    if isinstance(value, (list, tuple)):
        return [_portable(item) for item in value]
    if isinstance(value, str):
        return value.replace(os.getcwd(), "").replace(os.environ.get("EVALGATE_URL") or "\0", "")
    if isinstance(value, (int, float)):
        return value
    names = getattr(value, "__dict__", ())
    fields = {name: getattr(value, name) for name in names if name.startswith(_DEFINING_FIELDS)}
    return [type(value).__name__, _portable(fields)]


def in_full(value: Any, depth: int = _DEEPEST) -> Any:
    """As `_portable`, but with an object's other fields, and with the values that have none."""
    if depth == 0:
        return None
    if isinstance(value, dict):
        return sorted(([str(_portable(key)), in_full(item, depth - 1)] for key, item in value.items()), key=str)
    if isinstance(value, (list, tuple)):
        return [in_full(item, depth - 1) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted((in_full(item, depth - 1) for item in value), key=str)
    if isinstance(value, (str, int, float)):
        return _portable(value)
    if isinstance(value, (bytes, Decimal, enum.Enum)):
        return str(value)
    if isinstance(value, re.Pattern):
        return str(value.pattern)
    if isinstance(value, os.PathLike):
        return os.path.basename(value)
    if inspect.isfunction(value):
        is_lambda = value.__name__ == "<lambda>"  # a check in a row; a named function may be the agent itself
        return [value.__name__, _portable(value.__code__.co_consts if is_lambda else ())]
    return [type(value).__name__, in_full(_steady_fields(value), depth - 1)]


def _steady_fields(value: Any) -> dict[str, Any]:
    if inspect.isclass(value) or inspect.ismodule(value):
        return {}
    if dataclasses.is_dataclass(value):  # which may have slots
        names = [field.name for field in dataclasses.fields(value)]
    else:
        names = list(getattr(value, "__dict__", ()))
    fields = {}
    for name in names:
        field = getattr(value, name, None)
        varies = _VARYING_FIELD.search(name) or (isinstance(field, str) and _UUID.fullmatch(field))
        # Without those that are unset, so that a library's new field edits no test.
        if field is not None and (name.startswith(_DEFINING_FIELDS) or not varies):
            fields[name] = field
    return fields


def _source_words(function: Any) -> list[str]:
    """The words of a function's source, without the lines that are comments."""
    try:
        lines = inspect.getsource(function).splitlines()
    except (OSError, TypeError):
        return []
    # From `def` on, so that a row added to `parametrize` changes no other case.
    start = 0
    for index, line in enumerate(lines):
        if line.lstrip().startswith(("def ", "async def ")):
            start = index
            break
    code = [line for line in lines[start:] if not line.lstrip().startswith("#")]
    return " ".join(code).split()
