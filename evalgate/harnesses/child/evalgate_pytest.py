"""A pytest plugin that runs the tests that evalgate orders, and reports each in a line of JSON as it goes."""

from __future__ import annotations

import hashlib
import inspect
import json
import numbers
import os
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pytest

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_LONGEST_MESSAGE = 20_000
_OF_THE_EXAM = ("input", "user_input", "question", "query", "expected", "reference")  # among an object's fields
# ADK's AgentEvaluator raises one AssertionError, with a line for each miss and for each run that had no model.
_ADK_HEADING = "Following are all the test failures."
_ADK_OUTAGES = ("without producing any metric results", "was not evaluated. No score")


def _tell(**event: Any) -> None:
    # In one write, since xdist's workers share the file.
    with open(os.path.join(_FOLDER, "events.jsonl"), "ab", buffering=0) as file:
        file.write(json.dumps(event).encode() + b"\n")


def _plain(value: Any) -> Any:
    """Not `repr`, which may hold an address, or an answer that the agent gave at import."""
    if isinstance(value, dict):
        return sorted(([str(_plain(key)), _plain(item)] for key, item in value.items()), key=str)
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, str):
        return value.replace(os.getcwd(), "").replace(os.environ.get("EVALGATE_URL") or "\0", "")
    if isinstance(value, (int, float)):
        return value
    fields = (name for name in getattr(value, "__dict__", ()) if name.startswith(_OF_THE_EXAM))
    return [type(value).__name__, _plain({name: getattr(value, name) for name in fields})]


def _digest(item: Any, sources: dict[Any, list[str]]) -> str:
    function = getattr(item, "function", None)
    key: Any = getattr(function, "__func__", function)
    if key not in sources:
        sources[key] = []
        with suppress(OSError, TypeError):
            lines = inspect.getsource(key).splitlines()
            # From `def` on, so that a row added to `parametrize` changes no other case.
            start = next((at for at, line in enumerate(lines) if line.lstrip().startswith(("def ", "async def "))), 0)
            sources[key] = " ".join(line for line in lines[start:] if not line.lstrip().startswith("#")).split()
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    return hashlib.sha256(json.dumps([sources[key], _plain(parameters)]).encode()).hexdigest()[:16]


def _is_assertion(error: BaseException) -> bool:
    said = str(error)
    if isinstance(error, AssertionError) and said.startswith(_ADK_HEADING):
        misses = [line for line in said.splitlines()[1:] if line.strip()]
        return not all(any(outage in line for outage in _ADK_OUTAGES) for line in misses)
    if isinstance(error, pytest.fail.Exception):
        return not said.startswith("Timeout")  # pytest-timeout's
    return isinstance(error, AssertionError) or any(map(_is_assertion, getattr(error, "exceptions", None) or ()))


class _Reporter:
    """Only in the process that hears of every test: under xdist, the controller."""

    def pytest_runtest_logreport(self, report: Any) -> None:
        said = report.longrepr[-1] if isinstance(report.longrepr, (tuple, list)) else report.longreprtext
        _tell(
            test=report.nodeid,
            phase=report.when,
            outcome=report.outcome,
            seconds=report.duration,
            raised=getattr(report, "evalgate_raised", None),
            said=(getattr(report, "wasxfail", None) or getattr(report, "evalgate_said", None) or said)[
                :_LONGEST_MESSAGE
            ],
            numbers=getattr(report, "evalgate_numbers", []),
            expected_failure=hasattr(report, "wasxfail"),
        )


def pytest_configure(config: Any) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Reporter())


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        _tell(uncollected=report.nodeid)
    elif report.skipped:  # a whole module, whose tests would otherwise vanish without a word
        _tell(skipped_module=report.nodeid, said=str(report.longrepr[-1]))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[Any]) -> Any:
    yield  # after every other plugin and conftest has chosen and ordered the tests
    with open(os.path.join(_FOLDER, "order.json"), encoding="utf-8") as file:
        order = json.load(file)
    sources: dict[Any, list[str]] = {}
    plan = {item.nodeid: _digest(item, sources) for item in items}
    wanted = set(plan if order["only"] is None else order["only"]) - set(order["done"])
    if order["filters"]:
        wanted = {
            name for name in wanted if any(name == text if text in plan else text in name for text in order["filters"])
        }
    items[:] = [item for item in items if item.nodeid in wanted]
    _tell(plan=plan, wanted=[item.nodeid for item in items])


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Any:
    report = (yield).get_result()
    report.evalgate_numbers = [
        [str(name), float(value)]
        for name, value in item.user_properties
        if isinstance(value, (numbers.Real, Decimal)) and not isinstance(value, bool)
    ]
    if call.excinfo and report.failed:
        report.evalgate_said = call.excinfo.exconly(tryshort=True)
        report.evalgate_raised = None if _is_assertion(call.excinfo.value) else call.excinfo.typename
