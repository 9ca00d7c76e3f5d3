"""The files that an eval in Python attaches, read from its code before it runs. Its cases' digests need them."""

import ast
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from types import CodeType
from typing import Any

from evalgate.base.attachments import Attachment
from evalgate.config.columns import Columns
from evalgate.python.view import TurnView
from evalgate.suite.attachments import FileFinder, paths_in

_MAY_BE_A_PATH = (ast.Constant, ast.JoinedStr, ast.BinOp, ast.Subscript, ast.Name, ast.Call)
_FILE_NAME = re.compile(r".{1,500}\.(?!py$)\w+")
# No other call is made ahead of the run, since it might do something.
_HARMLESS_CALL = re.compile(r"str|(pathlib\.)?Path|os\.path\.\w+|\w+\.row\.get|.+\.(format|joinpath|with_name|resolve)")


@dataclass(frozen=True)
class AttachedInCode:
    """The expressions of one eval that can be worked out from its row and its module's constants."""

    given: Sequence[CodeType]  # to `attach=` in the eval itself, whatever the row and the replies
    others: Sequence[CodeType]  # which may reach it under a condition, in a loop or through a helper
    variables: Mapping[str, CodeType]  # those that it sets once, in order
    names: Mapping[str, Any]  # its module's
    parameter: str  # usually `t`

    def find(self, row: Columns, finder: FileFinder) -> tuple[list[Attachment], dict[str, Attachment]]:
        """Those that it attaches, and by their paths all that it might. Raises ValueError for one of the former."""
        names = {**self.names, self.parameter: TurnView(row, ())}
        for name, expression in self.variables.items():
            for value in _values([expression], names):
                names[name] = value

        by_path: dict[str, Attachment] = {}
        for value in _values(self.given, names):
            by_path |= {path: finder.at(path, row) for path in paths_in(value, row)}
        attached = list(by_path.values())
        for value in (*_values(self.others, names), *row.values()):
            if not isinstance(value, str | list | tuple | os.PathLike):
                continue
            for path in paths_in(value, row):
                if _FILE_NAME.fullmatch(path):
                    with suppress(ValueError):
                        by_path[path] = finder.at(path, row)
        return attached, by_path


def _values(expressions: Sequence[CodeType], names: dict[str, Any]) -> Iterator[Any]:
    for expression in expressions:
        try:
            value = eval(expression, names)
        except Exception:  # it needs what only the run has
            continue
        yield value


def attached_in(
    function: ast.AsyncFunctionDef | None, shared: Sequence[ast.stmt], names: Mapping[str, Any]
) -> AttachedInCode | None:
    """None unless `attach=` stands in the eval, or in a helper of its file that it uses."""
    if function is None:
        return None
    own = [node for statement in function.body for node in ast.walk(statement)]
    nodes = [*own, *_nodes_of_helpers(own, shared)]
    parameters = [*function.args.posonlyargs, *function.args.args]
    if not (parameters and any(map(_is_attach, nodes))):
        return None
    assigned = Counter(node.id for node in own if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    constants = {name: value for name, value in names.items() if name not in assigned}
    variables = {}
    for statement in function.body:
        match statement:
            case ast.Assign(targets=[ast.Name(name)]) if assigned[name] == 1:
                for expression in _compiled([statement.value]):
                    variables[name] = expression
    always_run = [node for statement in takewhile(_is_plain, function.body) for node in ast.walk(statement)]
    given = [node.value for node in always_run if isinstance(node, ast.keyword) and _is_attach(node)]
    others = [node for node in nodes if isinstance(node, _MAY_BE_A_PATH)]
    return AttachedInCode(_compiled(given), _compiled(others), variables, constants, parameters[0].arg)


def _is_plain(statement: ast.stmt) -> bool:
    """Whether it has no branch, by which a row that lacks a file may get round attaching it."""
    return isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign | ast.Assert)


def _is_attach(node: ast.AST) -> bool:
    return isinstance(node, ast.keyword) and node.arg == "attach"


def _nodes_of_helpers(own: Sequence[ast.AST], shared: Sequence[ast.stmt]) -> list[ast.AST]:
    helpers = {
        statement.name: statement
        for statement in shared
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    }
    nodes = list(own)
    for node in nodes:  # the list grows, so that a helper's helpers are found too
        if isinstance(node, ast.Name) and node.id in helpers:
            nodes += ast.walk(helpers.pop(node.id))
    return nodes[len(own) :]


def _compiled(expressions: Sequence[ast.expr]) -> list[CodeType]:
    compiled = []
    for source in dict.fromkeys(map(ast.unparse, filter(_is_harmless, expressions))):
        with suppress(SyntaxError):  # it means nothing by itself, as one with `await`
            compiled.append(compile(source, "<attach>", "eval"))
    return compiled


def _is_harmless(expression: ast.expr) -> bool:
    calls = [node for node in ast.walk(expression) if isinstance(node, ast.Call)]
    return all(_HARMLESS_CALL.fullmatch(ast.unparse(call.func)) for call in calls)
