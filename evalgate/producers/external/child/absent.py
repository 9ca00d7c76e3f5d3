"""Finds the tests that the team's files hold, but that a condition keeps pytest from collecting."""

from __future__ import annotations

import ast
import glob
import os
from collections.abc import Iterator
from typing import Any

from .rows import parsed


def undefined_tests(module: Any) -> list[str]:
    """How their ids start. `module` is pytest's collector."""
    return list(_undefined_in(parsed(module.obj.__file__), module.obj, module.nodeid, module))


def _undefined_in(parent: ast.AST, owner: Any, owner_id: str, module: Any) -> Iterator[str]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            if module.funcnamefilter(node.name) and not hasattr(owner, node.name):
                yield f"{owner_id}::{node.name}["
        elif isinstance(node, ast.ClassDef):
            if hasattr(owner, node.name):
                yield from _undefined_in(node, getattr(owner, node.name), f"{owner_id}::{node.name}", module)
            elif module.classnamefilter(node.name) or node.bases:
                yield f"{owner_id}::{node.name}::"
        elif not isinstance(node, ast.expr):
            yield from _undefined_in(node, owner, owner_id, module)


def ignored_paths(config: Any) -> list[str]:
    """From the root: what a conftest's `collect_ignore` names only under a condition."""
    paths = []
    for plugin in config.pluginmanager.get_plugins():
        file = getattr(plugin, "__file__", None)
        if not (isinstance(file, str) and os.path.basename(file) == "conftest.py"):
            continue
        patterns = [*getattr(plugin, "collect_ignore", ()), *getattr(plugin, "collect_ignore_glob", ())]
        for pattern in set(map(str, patterns)) - _always_ignored(file):
            folder = glob.escape(os.path.dirname(file))
            below = "**" if "*" in pattern else ""  # pytest's `*` matches across folders
            matches = glob.glob(os.path.join(folder, below, pattern), recursive=True)
            paths += [os.path.relpath(match, config.rootpath) for match in matches]
    return paths


def _always_ignored(conftest: str) -> set[Any]:
    names: set[Any] = set()
    for statement in parsed(conftest).body:
        if isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)):
            nodes = list(ast.walk(statement))
            is_conditional = any(isinstance(node, (ast.IfExp, ast.BoolOp, ast.comprehension)) for node in nodes)
            if "collect_ignore" in ast.unparse(statement) and not is_conditional:
                names.update(node.value for node in nodes if isinstance(node, ast.Constant))
    return names
