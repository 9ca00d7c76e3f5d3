"""Notices that tests leave something for each other, such as scores for a test of their mean.

A part of such a suite may pass where the whole fails.
"""

from __future__ import annotations

import os
import sys
from collections import deque
from itertools import islice
from types import SimpleNamespace
from typing import Any

import pytest

from .files import is_teams, write_event

_ORDERING_MARKS = ("dependency", "depends", "incremental")
_WRITES = os.O_WRONLY | os.O_RDWR
NOT_RESULTS = ("__", "_class", "tearDown_exceptions")  # Python's and unittest's own fields
_DEEPEST = 3
_WIDEST = 50


class Sharing:
    """A plugin, in each process that runs tests."""

    def __init__(self, config: Any, items: list[Any], *, stops_the_run: bool) -> None:
        self._stops_the_run = stops_the_run
        self._is_noticed = False
        self._written: set[str] = set()  # the files that earlier tests wrote
        self._opened: dict[str, bool] | None = None  # by the test that runs, with whether it wrote to each
        self._of_fixture: dict[Any, _Watch] = {}  # those that outlive a test
        sys.addaudithook(self._note_file)

        # The agent's own modules are left out where they can be told apart: its caches are no results.
        test_modules = {item.module for item in items if getattr(item, "module", None)}
        folders = {os.path.dirname(module.__file__) for module in test_modules}
        self._of_test_module = {module: _watch_variables(module) for module in test_modules}
        self._of_every_test = [_Watch(vars(config), name) for name in vars(config) if not name.startswith("_")]
        for module in list(sys.modules.values()):
            path = file_of(module)
            is_beside_tests = os.path.dirname(path) in folders or os.path.basename(path) == "conftest.py"
            if is_beside_tests and is_teams(path) and module not in test_modules:
                self._of_every_test += _watch_variables(module)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Any:
        outcome = yield
        if fixturedef.scope != "function" and not outcome.excinfo:
            self._of_fixture[fixturedef] = _Watch({"value": outcome.get_result()}, "value")

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self._of_fixture.pop(fixturedef, None)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: Any) -> Any:
        self._opened = {}
        yield
        opened, self._opened = self._opened, None
        if any(path in self._written and not wrote for path, wrote in opened.items()):
            self._notice(item)
        self._written.update(path for path, wrote in opened.items() if wrote)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self, item: Any, nextitem: Any) -> Any:
        is_last_row = nextitem is None or nextitem.nodeid.partition("[")[0] != item.nodeid.partition("[")[0]
        if self._is_noticed or not is_last_row:
            yield
            return
        # Fixtures before they are closed, and variables once a test's patches are undone.
        fixture_changed = any(watch.has_changed() for watch in self._of_fixture.values())
        yield
        watches = [*self._of_every_test, *self._of_test_module.get(getattr(item, "module", None), ())]
        is_marked = any(item.get_closest_marker(name) for name in _ORDERING_MARKS)
        if fixture_changed or is_marked or any(watch.has_changed() for watch in watches):
            self._notice(item)

    def _note_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self._opened is not None and isinstance(arguments[0], (str, os.PathLike)):
            path, _, flags = arguments
            path = os.path.normpath(path)
            self._opened[path] = self._opened.get(path, False) or bool(flags & _WRITES)

    def _notice(self, item: Any) -> None:
        if not self._is_noticed:
            self._is_noticed = True
            write_event(interdependent=True)
            if self._stops_the_run:
                item.session.shouldstop = "its tests depend on each other, so all of them will run"


class _Watch:
    def __init__(self, variables: Any, name: str) -> None:
        self._variables = variables
        self._name = name
        self._before = _outline(variables[name], _DEEPEST)

    def has_changed(self) -> bool:
        return bool(_outline(self._variables.get(self._name), _DEEPEST) != self._before)


def _watch_variables(module: Any) -> list[_Watch]:
    """Those that could collect results."""
    variables = vars(module)
    names = [name for name in variables if not name.startswith(("__", "@"))]
    return [_Watch(variables, name) for name in names if _outline(variables[name], _DEEPEST) is not None]


def _outline(value: Any, depth: int) -> Any:
    """The sizes and numbers in a value, which change as results are added to it. None if it has neither."""
    kind = type(value)  # a lazy proxy would wake up at `isinstance`
    if issubclass(kind, (int, float)):
        return repr(value)
    if issubclass(kind, (list, set, deque)):
        return len(value)
    if depth == 0:
        return None
    if issubclass(kind, dict):
        return len(value), [_outline(item, depth - 1) for item in list(islice(dict.values(value), _WIDEST))]
    owner = value if issubclass(kind, type) else kind
    if kind is SimpleNamespace or is_teams(file_of(sys.modules.get(owner.__module__))):
        outlines = {}
        for name, field in list(getattr(value, "__dict__", {}).items()):
            if not name.startswith(NOT_RESULTS) and (outline := _outline(field, depth - 1)) is not None:
                outlines[name] = outline
        return outlines
    return None


def file_of(module: Any) -> str:
    """Without `getattr`, at which a lazy module would load."""
    try:
        return str(object.__getattribute__(module, "__dict__").get("__file__"))
    except AttributeError:
        return ""
