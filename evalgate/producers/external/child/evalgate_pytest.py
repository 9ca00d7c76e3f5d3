"""A pytest plugin that runs the tests that evalgate orders, and reports each in a line of JSON as it goes."""

from __future__ import annotations

import hashlib
import inspect
import json
import numbers
import os
from decimal import Decimal
from typing import Any

import pytest

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_LONGEST_MESSAGE = 20_000
# How the fields of an object start that say what is asked and expected, and not what was answered.
_DEFINING_FIELDS = ("input", "user_input", "question", "query", "expected", "reference")
# ADK's AgentEvaluator raises one AssertionError, with a line for each miss and for each run that had no model.
_ADK_HEADING = "Following are all the test failures."
_ADK_OUTAGES = ("without producing any metric results", "was not evaluated. No score")


def _write_event(**event: Any) -> None:
    # In one write, since xdist's workers share the file.
    with open(os.path.join(_FOLDER, "events.jsonl"), "ab", buffering=0) as file:
        file.write(json.dumps(event).encode() + b"\n")


def _portable(value: Any) -> Any:
    """A parameter as JSON that is the same in every run.

    `repr` would not do: it may hold an address, or an answer that the agent gave at import.
    """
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


def _digest(item: Any, sources: dict[Any, list[str]]) -> str:
    """A digest of a test's code and parameters. `sources` keeps each function's words for its other tests."""
    function: Any = getattr(item, "function", None)
    function = getattr(function, "__func__", function)
    if function not in sources:
        sources[function] = _source_words(function)
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    definition = json.dumps([sources[function], _portable(parameters)])
    return hashlib.sha256(definition.encode()).hexdigest()[:16]


def _is_assertion(error: BaseException) -> bool:
    message = str(error)
    if isinstance(error, AssertionError) and message.startswith(_ADK_HEADING):
        lines = [line for line in message.splitlines()[1:] if line.strip()]
        return not all(_is_adk_outage(line) for line in lines)
    if isinstance(error, pytest.fail.Exception):
        return not message.startswith("Timeout")  # pytest-timeout's
    if isinstance(error, AssertionError):
        return True
    grouped = getattr(error, "exceptions", None) or ()
    return any(_is_assertion(member) for member in grouped)


def _is_adk_outage(line: str) -> bool:
    return any(outage in line for outage in _ADK_OUTAGES)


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


def _wanted(plan: dict[str, str], order: dict[str, Any]) -> set[str]:
    names = plan if order["only"] is None else order["only"]
    wanted = set(names) - set(order["done"])
    if not order["filters"]:
        return wanted
    passing: set[str] = set()
    for text in order["filters"]:
        passing.update(name for name in wanted if _passes_filter(name, text, plan))
    return passing


class _Reporter:
    """Registered only in the process that hears of every test: under xdist, the controller."""

    def pytest_runtest_logreport(self, report: Any) -> None:
        _write_event(
            test=report.nodeid,
            phase=report.when,
            outcome=report.outcome,
            seconds=report.duration,
            raised=getattr(report, "evalgate_raised", None),
            message=_message(report)[:_LONGEST_MESSAGE],
            numbers=getattr(report, "evalgate_numbers", []),
            expected_failure=hasattr(report, "wasxfail"),
        )


def pytest_configure(config: Any) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Reporter())


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        _write_event(uncollected=report.nodeid)
    elif report.skipped:  # a whole module, whose tests would otherwise vanish without a word
        _write_event(skipped_module=report.nodeid, message=str(report.longrepr[-1]))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[Any]) -> Any:
    yield  # after every other plugin and conftest has chosen and ordered the tests
    with open(os.path.join(_FOLDER, "order.json"), encoding="utf-8") as file:
        order = json.load(file)
    sources: dict[Any, list[str]] = {}
    plan = {item.nodeid: _digest(item, sources) for item in items}
    wanted = _wanted(plan, order)
    items[:] = [item for item in items if item.nodeid in wanted]
    _write_event(plan=plan, wanted=[item.nodeid for item in items])


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Any:
    report = (yield).get_result()
    report.evalgate_numbers = [
        [str(name), float(value)]
        for name, value in item.user_properties
        if isinstance(value, (numbers.Real, Decimal)) and not isinstance(value, bool)
    ]
    if call.excinfo and report.failed:
        report.evalgate_message = call.excinfo.exconly(tryshort=True)
        report.evalgate_raised = None if _is_assertion(call.excinfo.value) else call.excinfo.typename
