"""Brings what earlier releases stored up to today's formats, as it is read. No other module knows of them.

Files are never rewritten. tests/store/released/ holds folders of each release.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from evalgate.base.manifest import Plan
from evalgate.base.records import CheckResult, TargetInfo, Turn
from evalgate.base.redaction import MASK
from evalgate.base.text import UniqueNames
from evalgate.checks.catalog import CHECK_TYPES
from evalgate.checks.check import Check
from evalgate.checks.evaluation import describe
from evalgate.store.scrub import SEEN_BY_CHECKS

Json = dict[str, Any]


def migrate_attempt(record: Json) -> None:
    """Changes the record in place. What is not of the right shape is left for validation to name."""
    with suppress(AttributeError, LookupError, TypeError):
        _mark_turns(record.get("turns", []), broke_off=bool(record.get("fault")))
        ids = UniqueNames()
        for check in record.get("checks", []):
            if not check.get("id"):
                check["id"] = ids.take(check["name"])
            if check.get("negated") is None:
                _read_negation(check)
            if record.get("regraded"):  # in the first release, only Foundry's evaluators graded an attempt again
                check.setdefault("carried_over", check["kind"] != "foundry")


def migrate_manifest(record: Json) -> None:
    """Changes the record in place. Earlier releases stored why a run stopped only as sentences."""
    with suppress(AttributeError, LookupError, TypeError):
        stop = record["stop"]
        stop.setdefault("headline", re.split(r"\.\s", stop["message"])[0])


def _mark_turns(turns: list[Json], *, broke_off: bool) -> None:
    for turn in turns:
        if "redacted" not in turn:
            turn["redacted"] = MASK in json.dumps([turn.get(key) for key in SEEN_BY_CHECKS])
    if turns and broke_off:
        last = turns[-1]
        last.setdefault("unanswered", not (last.get("reply") or last.get("tool_calls") or last.get("latency_s")))


def _read_negation(check: Json) -> None:
    """The first release stored `not` only in the sentence, and did not turn a judge's score round with it."""
    check["negated"] = check.get("expected", "").startswith("not ")
    is_judged = check["kind"] in CHECK_TYPES and CHECK_TYPES[check["kind"]].grader == "judge"
    picked_nothing = (check.get("reason") or "").startswith(("`extract`", "`json_path`"))  # that scores 0 either way
    if check["negated"] and is_judged and check.get("score") is not None and not picked_nothing:
        check["score"] = 1 - check["score"]


def is_result_of(result: CheckResult, check: Check) -> bool:
    """By their ids. Earlier releases stored none, so theirs come from their position, as those of YAML checks do.

    A check in Python has its id from what it asks, which such a result tells only in words.
    """
    if _is_by_position(result.id, result.name) and not _is_by_position(check.id, check.spec.score_name):
        return result.kind == check.spec.kind and result.expected.startswith(describe(check))
    return result.id == check.id


def _is_by_position(check_id: str, name: str) -> bool:
    return check_id == name or check_id.startswith(f"{name}~")


def completed_plan(plan: Plan, others: Sequence[Plan]) -> Plan:
    """The first release stored no judges, and no digest of imports or variables.

    So that its plan can be held against a later one, it takes them from the first of `others` that has them.
    """
    if plan.imports_digest is not None:
        return plan
    for later in others:
        if later.imports_digest is None:
            continue
        baseline = plan.baseline
        if baseline and later.baseline:
            baseline = baseline.model_copy(
                update={"targets": _with_variables(baseline.targets, later.baseline.targets)}
            )
        filled_in = {
            "imports_digest": later.imports_digest,
            "judges": later.judges,
            "targets": _with_variables(plan.targets, later.targets),
            "baseline": baseline,
        }
        return plan.model_copy(update=filled_in)
    return plan


def _with_variables(targets: Sequence[TargetInfo], later: Sequence[TargetInfo]) -> tuple[TargetInfo, ...]:
    digests = {target.name: target.variables_digest for target in later}
    return tuple(target.model_copy(update={"variables_digest": digests.get(target.name)}) for target in targets)


def completed_turn(turn: Turn, inputs_digest: str, tool_results: Mapping[str, Any], *, may_differ: bool) -> Turn:
    """Of what a turn sent, the first release stored only the message and the results of tools.

    It gets today's `inputs_digest` if those results are the same, unless the rest `may_differ`.
    """
    if turn.inputs_digest is not None or may_differ:
        return turn
    for call in turn.tool_calls or ():
        if call.name in tool_results and call.result != tool_results[call.name]:
            return turn
    return turn.model_copy(update={"inputs_digest": inputs_digest})
