"""Output folders written through the real store, for runs too large to ask an agent for."""

from evalgate.base.manifest import (
    BaselineInfo,
    GateRules,
    Lineage,
    Link,
    Manifest,
    Origin,
    PlannedEval,
    Selection,
    Threshold,
    TrendPoint,
)
from evalgate.base.records import Attempt, CaseInfo, CheckResult, Fault, TargetInfo, ToolCall, Turn
from evalgate.store.folder import Store

HOSTILE = """<img src=x onerror="alert(1)">"'></details></svg><script>alert(2)</script>`<img src=y>`&amp;"""
TARGET = TargetInfo(name="default", protocol="openai-chat", location="agent.example.com", digest="t")


def turn(reply, message="What is 2 + 2?", **fields):
    return Turn(message=message, reply=reply, **{"latency_s": 0.5, **fields})


def check(passed, **fields):
    usual = {"kind": "equals", "name": "equals", "turn": 0, "expected": 'to equal "4"', "score": float(bool(passed))}
    usual["negated"] = fields.get("expected", "").startswith("not ")
    return CheckResult(passed=passed, **usual | fields)


def attempt(case, checks=(), **fields):
    passed = all(each.passed or each.soft for each in checks)
    usual = {"target": TARGET, "disposition": "passed" if passed else "behavior_failure"}
    return Attempt(case=CaseInfo(id=case, eval="faq", digest="c"), checks=checks, **usual | fields)


def stored(folder, cases, answer, *, ids="faq/{}", **manifest):
    """One eval of `cases` cases. `answer(number)` gives the fields of a case's attempt, or a list for several."""
    planned = dict.fromkeys(map(ids.format, range(cases)), "c")
    plan = PlannedEval(id="faq", file="evalgate.yml", line=3, targets=("default",), repeats=1, cases=planned)
    usual = {"version": "1.0.0", "config": "evalgate.yml", "started_at": "2026-01-01T00:00:00Z"}
    store = Store.create(folder, Manifest.from_json(usual | {"evals": (plan,), "targets": (TARGET,)} | manifest))
    for number, case in enumerate(planned):
        attempts = answer(number)
        for fields in attempts if isinstance(attempts, list) else [attempts]:
            store.append(attempt(case, **fields))
    store.seal(store.manifest)
    return store


def hostile_run(folder):
    """A run with markup in every text that an agent, a judge, a dataset or a config can set."""
    text = HOSTILE
    target = TargetInfo(name=text, protocol=text, location=text, digest=text, url=text, model=text)
    call = ToolCall(name=text, arguments={text: text}, id=text, result=text)
    said = turn(text, text, tool_calls=[call], context=text, cut_short=text, model=text, session=text, trace_id=text)
    failed = check(False, name=text, expected=text, expected_arguments={text: text}, actual=text, reason=text)
    fault = Fault(source="agent", category="bad_reply", retryable=False, message=text, detail=text)
    attempts = [
        {"target": target, "turns": [said], "checks": [failed], "started_at": text},
        {"target": target, "trial": 2, "disposition": "skipped", "skip_reason": text},
        {"target": target, "side": "baseline", "turns": [said], "checks": [failed]},
        {"disposition": "infrastructure_failure", "fault": fault},
    ]
    plan = {"id": text, "description": text, "tags": [text], "file": text, "line": 1, "repeats": 2}
    origin = Origin(commit=text, repository=text, branch=text, run_url=f"https://example.com/{text}/actions/runs/1")
    return stored(
        folder,
        1,
        lambda _: attempts,
        ids=text + "{}",
        name=text,
        version=text,
        config=text,
        started_at=text,
        origin=origin,
        evals=[PlannedEval(**plan, targets=(text, TARGET.name), cases={f"{text}0": "c"})],
        targets=[target, TARGET],
        selection=Selection(filter=text),
        gate=GateRules(thresholds=[Threshold(metric=text, comparator=">", bound=1)]),
        baseline=BaselineInfo(kind="live", targets=[target], origin=origin, started_at=text),
        trend=[TrendPoint(commit=text, started_at=text, pass_rate=1)],
        datasets=[Lineage(source=text, sha256=text, rows=1, name=text, version=text, id=text, fallback_reason=text)],
        links=[Link(label=text, url=text), Link(label=text, url=f"https://example.com/{text}")],
        notes=[text],
    )
