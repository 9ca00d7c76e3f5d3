"""The paths that an eval in Python plainly attaches, so that a missing file is found before any call.

No code runs for this. Any other path is checked when `t.send` gets it, and its file is known from the records.
"""

import ast
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from evalgate.base.frozen import frozen
from evalgate.base.json_values import as_text, is_blank
from evalgate.config.columns import Columns
from evalgate.suite.attachments import paths_in


class _Cell(NamedTuple):
    column: str


_Pieces = tuple[str | _Cell, ...]  # of one path


@frozen
class PlainPaths:
    patterns: Sequence[_Pieces] = ()
    is_all: bool = False  # the eval can attach nothing else

    @property
    def columns(self) -> set[str]:
        return {piece.column for pieces in self.patterns for piece in pieces if isinstance(piece, _Cell)}

    def paths(self, row: Columns) -> list[str]:
        paths = []
        for pieces in self.patterns:
            values = [row.get(piece.column) if isinstance(piece, _Cell) else piece for piece in pieces]
            if len(values) == 1:
                paths += paths_in(values[0], row)
            elif not any(is_blank(row.get(piece.column)) for piece in pieces if isinstance(piece, _Cell)):
                paths += paths_in("".join(map(as_text, values)), row)
        return paths


def plain_paths(function: ast.AsyncFunctionDef | None) -> PlainPaths:
    """Those of texts and cells, in the statements that always run."""
    if function is None or not (parameters := [*function.args.posonlyargs, *function.args.args]):
        return PlainPaths()
    t = parameters[0].arg
    variables: dict[str, _Pieces | None] = {}
    patterns: list[_Pieces] = []
    understood = []
    for statement in takewhile(_is_plain, function.body):
        match statement:
            case ast.Expr(ast.Await(ast.Call() as call)) | ast.Assign(value=ast.Await(ast.Call() as call)):
                if ast.unparse(call.func) == f"{t}.send":
                    given = [_pieces_of(path, t, variables) for path in _attached_by(call)]
                    patterns += filter(None, given)
                    if all(given):
                        understood.append(call)
        for node in ast.walk(statement):
            match node:
                case ast.Assign([ast.Name(name)], value) if node is statement:
                    variables[name] = _pieces_of(value, t, variables)
                    break
                case ast.Name(name, ast.Store()):
                    variables[name] = None
    return PlainPaths(patterns, not _may_attach_elsewhere(function, t, understood))


def _is_plain(statement: ast.stmt) -> bool:
    """Whether it has no branch, by which a row that lacks a file may get round attaching it."""
    return isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign | ast.Assert)


def _attached_by(call: ast.Call) -> list[ast.expr]:
    """With any `**arguments`, which may hold `attach`."""
    paths = []
    for keyword in call.keywords:
        if keyword.arg == "attach" and isinstance(keyword.value, ast.List | ast.Tuple):
            paths += keyword.value.elts
        elif keyword.arg in ("attach", None):
            paths.append(keyword.value)
    return paths


def _pieces_of(expression: ast.expr, t: str, variables: dict[str, _Pieces | None]) -> _Pieces | None:
    """None unless it is a text, a cell, an f-string of those, or a variable that holds one."""
    match expression:
        case ast.Constant(str(text)):
            return (text,)
        case ast.Name(name):
            return variables.get(name)
        case ast.Subscript(row, ast.Constant(str(column))) if ast.unparse(row) == f"{t}.row":
            return (_Cell(column),)
        case ast.Call(get, [ast.Constant(str(column))], []) if ast.unparse(get) == f"{t}.row.get":
            return (_Cell(column),)
        case ast.FormattedValue(value, -1, None):
            return _pieces_of(value, t, variables)
        case ast.JoinedStr(values):
            parts = [_pieces_of(value, t, variables) for value in values]
            if all(parts):
                return tuple(piece for part in parts for piece in part or ())
    return None


def _may_attach_elsewhere(function: ast.AsyncFunctionDef, t: str, understood: Sequence[ast.Call]) -> bool:
    """Whether another call attaches, or `t` or `t.send` is handed to other code."""
    if len(function.decorator_list) > 1:  # a wrapper gets `t` too
        return True
    nodes = list(ast.walk(function))
    harmless = [node.func for node in nodes if isinstance(node, ast.Call) and not _attached_by(node)]
    harmless += [call.func for call in understood]
    owners = [
        node.value for node in nodes if isinstance(node, ast.Attribute) and (node.attr != "send" or node in harmless)
    ]
    return any(isinstance(node, ast.Name) and node.id == t and node not in owners for node in nodes)
