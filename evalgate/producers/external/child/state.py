"""Notices that the team's code, the agent's too, remembers something of one test in the next.

That may be a mere cache. But the rest of such a suite, run by itself, is not certain to fail where the whole does.
"""

from __future__ import annotations

import functools
import logging
import os
import sys
import time
from collections import deque
from contextlib import suppress
from itertools import islice
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import pytest

from .files import is_teams, write_event
from .sharing import NOT_RESULTS, file_of

_COLLECTIONS = (list, set, deque, dict)
_CACHED = type(functools.cache(print))
_DEEPEST = 5
_DEEPEST_IN_LIBRARY = 2
_WIDEST = 50
_FREE_S = 1  # for looking; beyond that, it gets a share of the run's time
_SHARE = 0.1


class State:
    """A plugin, in each process that runs tests."""

    def __init__(self, *, stops_the_run: bool) -> None:
        self._stops_the_run = stops_the_run
        self._is_noticed = False
        self._started_at = time.monotonic()
        self._spent_s = 0.0
        self._environment = _environment()
        self._before = {name: _contents(vars(module), _DEEPEST) for name, module in _teams_modules().items()}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self, item: Any, nextitem: Any) -> Any:
        yield
        now = time.monotonic()
        is_affordable = self._spent_s < _FREE_S + _SHARE * (now - self._started_at)
        if self._is_noticed or (nextitem and not is_affordable):
            return
        if self._has_changed():
            self._is_noticed = True
            write_event(keeps_state=True)
            if self._stops_the_run:
                write_event(interdependent=True)
                item.session.shouldstop = "its code keeps state from test to test, so all of them will run"
        self._spent_s += time.monotonic() - now

    def _has_changed(self) -> bool:
        for name, module in _teams_modules().items():
            variables = vars(module)
            contents = _contents(variables, _DEEPEST)
            # A test imported it, and may have filled its lists since.
            if name not in self._before and any(_is_filled(variables[key]) for key in contents):
                return True
            if self._before.setdefault(name, contents) != contents:
                return True
        return _environment() != self._environment


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "DEEPEVAL"))}


def _teams_modules() -> dict[str, ModuleType]:
    return {name: module for name, module in list(sys.modules.items()) if is_teams(file_of(module))}


def _is_filled(value: Any) -> bool:
    return (issubclass(type(value), _COLLECTIONS) and len(value) > 0) or _is_teams_class(type(value))


def _is_teams_class(kind: type) -> bool:
    return kind is SimpleNamespace or is_teams(file_of(sys.modules.get(kind.__module__)))


def _contents(variables: Any, depth: int) -> dict[str, Any]:
    contents = {}
    for name, value in list(variables.items()):
        if not (str(name).startswith((*NOT_RESULTS, "@", "_pytest")) or issubclass(type(value), ModuleType)):
            contents[name] = _snapshot(value, depth)
    return contents


def _snapshot(value: Any, depth: int) -> Any:
    kind = type(value)  # a lazy proxy would wake up at `isinstance`
    if kind in (str, bytes, int, bool):
        return value
    if kind is float:
        return repr(value)
    if depth == 0:
        return kind
    if issubclass(kind, (*_COLLECTIONS, tuple)):
        items = dict.items(value) if issubclass(kind, dict) else value
        return len(value), [_snapshot(item, depth - 1) for item in list(islice(items, _WIDEST))]
    if kind is FunctionType and is_teams(value.__code__.co_filename):
        return _snapshot([value.__defaults__, _enclosed(value)], depth - 1)
    if kind is _CACHED and is_teams(file_of(sys.modules.get(value.__module__))):
        return value.cache_info().currsize
    if _is_teams_class(value if issubclass(kind, type) else kind):
        return _contents(_fields_of(value), depth - 1)
    return kind, _sizes(value, _DEEPEST_IN_LIBRARY)


def _sizes(value: Any, depth: int) -> dict[str, Any]:
    """Of the public collections in a library's object, such as a memory. The rest of a client changes as it is used."""
    sizes: dict[str, Any] = {}
    if depth == 0 or issubclass(type(value), (type, ModuleType, logging.Logger)):
        return sizes
    for name, field in list(_fields_of(value).items()):
        if not str(name).startswith("_"):
            size = len(field) if issubclass(type(field), _COLLECTIONS) else _sizes(field, depth - 1)
            if size:
                sizes[name] = size
    return sizes


def _fields_of(value: Any) -> Any:
    """Without `getattr`, at which a lazy proxy would wake up."""
    try:
        return object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}


def _enclosed(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is still empty
            values.append(cell.cell_contents)
    return values
