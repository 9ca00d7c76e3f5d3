"""Runs the tests that evalgate orders, and reports each in a line of JSON as it goes."""

from __future__ import annotations

import linecache
import numbers
import os
import sys
from decimal import Decimal
from typing import Any

import pytest

from .absent import ignored_paths, undefined_tests
from .digests import declared_skips, definition_of, details_of
from .failures import LONGEST_MESSAGE, failed_assertions
from .files import is_teams, read_order, write_event
from .forks import fork_for_each_order
from .rows import picked_row
from .sharing import Sharing
from .state import State

# In these, a conftest can fail the run for what its tests did together.
_CLOSING_HOOKS = ("pytest_runtestloop", "pytest_sessionfinish", "pytest_terminal_summary", "pytest_unconfigure")
_MOST_WITHOUT_WORKERS = 4


class _TestsFailed(int):
    """pytest's own exit status, to be told from the same number where a conftest sets it."""


def _message(report: Any) -> Any:
    """Why a test was expected to fail, or else why it failed or was skipped."""
    message = getattr(report, "wasxfail", None) or getattr(report, "evalgate_message", None)
    if message:
        return message
    if isinstance(report.longrepr, (tuple, list)):  # a skip's file, line and reason
        return report.longrepr[-1]
    return report.longreprtext


def _passes_filter(name: str, text: str, plan: dict[str, str]) -> bool:
    if text in plan:  # a test's whole name means that test alone
        return name == text
    return text in name


def _selected(plan: dict[str, str], filters: list[str]) -> set[str]:
    if not filters:
        return set(plan)
    passing: set[str] = set()
    for text in filters:
        passing.update(name for name in plan if _passes_filter(name, text, plan))
    return passing


def _may_judge_whole_run(config: Any) -> bool:
    for name in _CLOSING_HOOKS:
        for hook in getattr(config.hook, name).get_hookimpls():
            code = getattr(hook.function, "__code__", None)
            if code and is_teams(code.co_filename):
                return True
    return False


class _Reporter:
    """Registered only in the process that hears of every test: under xdist, the controller."""

    def pytest_runtest_logreport(self, report: Any) -> None:
        write_event(
            test=report.nodeid,
            phase=report.when,
            outcome=report.outcome,
            seconds=report.duration,
            raised=getattr(report, "evalgate_raised", None),
            assertions=getattr(report, "evalgate_assertions", None),
            message=_message(report)[:LONGEST_MESSAGE],
            numbers=getattr(report, "evalgate_numbers", []),
            expected_failure=hasattr(report, "wasxfail"),
            gave_up=getattr(report, "evalgate_gave_up", False),
        )

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> Any:
        if session.exitstatus != pytest.ExitCode.TESTS_FAILED or not _may_judge_whole_run(session.config):
            yield
            return
        session.exitstatus = _TestsFailed(session.exitstatus)
        outcome = yield
        if outcome.excinfo or (session.exitstatus and not isinstance(session.exitstatus, _TestsFailed)):
            write_event(failed_by_hook=True)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> Any:
    if os.environ.pop("EVALGATE_PYTEST_FORKS", None):  # xdist's workers do not inherit it
        fork_for_each_order()
        only = read_order()["only"]
        if only and len(only) <= _MOST_WITHOUT_WORKERS and early_config.pluginmanager.hasplugin("xdist"):
            args.append("-n0")  # each worker would pay the start-up again
    yield


def pytest_configure(config: Any) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Reporter())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: Any) -> Any:
    report = (yield).get_result()
    if report.passed and type(collector) is pytest.Module and (undefined := undefined_tests(collector)):
        write_event(undefined=undefined)


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        write_event(uncollected=report.nodeid)
    elif report.skipped:  # a whole module, whose tests would otherwise vanish without a word
        path, line, message = report.longrepr
        is_unconditional = linecache.getline(path, line).startswith(("pytest.skip(", "skip("))
        write_event(skipped_module=report.nodeid, message=str(message), on_purpose=is_unconditional)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> Any:
    yield  # after every other plugin and conftest has chosen and ordered the tests
    order = read_order()
    sources: dict[Any, list[str]] = {}
    plan = {item.nodeid: definition_of(item, sources) for item in items}
    details = {item.nodeid: digest for item in items if (digest := details_of(item))}
    for item in items:
        item.evalgate_row = picked_row(item)  # before any test has changed it
    rows = {item.nodeid: item.evalgate_row for item in items if item.evalgate_row}
    put_off = [item.nodeid for item in items if "skip" in declared_skips(item)]

    selected = _selected(plan, order["filters"])
    wanted = selected if order["only"] is None else selected & set(order["only"])
    if not _may_judge_whole_run(config):
        wanted = wanted - set(order["done"])
    is_resumed_in_part = order["only"] is None and wanted != selected
    config.pluginmanager.register(Sharing(config, items, stops_the_run=is_resumed_in_part))
    config.pluginmanager.register(State(stops_the_run=is_resumed_in_part))
    items[:] = [item for item in items if item.nodeid in wanted]
    write_event(
        plan=plan,
        details=details,
        rows=rows,
        put_off=put_off,
        ignored=ignored_paths(config),
        wanted=[item.nodeid for item in items],
        is_whole=wanted == selected,
    )

    # As `deepeval test run` has it, for tests of traces. Set sooner, it would also keep each answer on disk.
    if "deepeval" in sys.modules:
        os.environ.setdefault("DEEPEVAL", "1")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Any:
    report = (yield).get_result()
    report.evalgate_numbers = [
        [str(name), float(value)]
        for name, value in item.user_properties
        if isinstance(value, (numbers.Real, Decimal)) and not isinstance(value, bool)
    ]
    is_xfail = bool(call.excinfo) and call.excinfo.errisinstance(pytest.xfail.Exception)
    report.evalgate_gave_up = is_xfail and "[NOTRUN]" not in str(call.excinfo.value)  # as by a mark with `run=False`
    if call.excinfo and report.failed:
        report.evalgate_message = call.excinfo.exconly(tryshort=True)
        row = getattr(item, "evalgate_row", None)
        callers = (row,) if row else ()
        report.evalgate_assertions = failed_assertions(call.excinfo.value, report.evalgate_message, callers)
        report.evalgate_raised = None if report.evalgate_assertions else call.excinfo.typename
