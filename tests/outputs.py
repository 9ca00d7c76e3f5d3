"""Reads from each output of a run which cases block. It is for small suites with one case in each eval."""

import re
from xml.etree import ElementTree

from tests.report import dom

VERDICTS = {0: "passed", 1: "failed", 2: "invalid", 3: "inconclusive"}
_ICONS = {"passed": "✅", "failed": "❌", "invalid": "⛔", "inconclusive": "⚠️"}


def assert_outputs_agree(run):
    results = run.results
    assert results["verdict"] == VERDICTS[run.code], run.log
    assert run.summary.lstrip().startswith(f"### {_ICONS[results['verdict']]}"), run.summary

    blocking = [case for case in results["cases"] if case["disposition"] == "behavior_failure" and not case["excused"]]
    labels = {_label(case, results) for case in blocking}
    assert _failures_in_junit(run) - {"gate"} == labels, run.log
    assert _blocking_in_comment(run) == labels, run.summary
    assert _blocking_in_report(run) == {case["id"] for case in blocking}, run.log

    junit = ElementTree.fromstring(run.file("junit.xml"))
    failures, errors = len(junit.findall(".//failure")), len(junit.findall(".//error"))
    assert junit.get("failures") == str(failures)
    assert junit.get("errors") == str(errors)
    assert junit.get("skipped") == str(len(junit.findall(".//skipped")))
    assert (failures + errors == 0) == (run.code == 0), run.log
    if run.code == 1:
        assert failures, run.log


def _label(case, results):
    return f"{case['id']} on {case['target']}" if len(results["targets"]) > 1 else case["id"]


def _failures_in_junit(run):
    cases = ElementTree.fromstring(run.file("junit.xml")).iter("testcase")
    return {case.get("name") for case in cases if case.find("failure") is not None}


def _blocking_in_comment(run):
    rows = re.findall(r"^\| ❌ \| `([^`]+)`(?: on `([^`]+)`)?[^|]*\| \d+ \| \d+ \| \d+ \|", run.summary, re.MULTILINE)
    return {f"{case} on {target}" if target else case for case, target in rows}


def _blocking_in_report(run):
    groups = dom.having(dom.parsed(run.file("report.html")), "blocks")
    return {row.find(".//code").text for group in groups if "group" in group.get("class").split() for row in group}
