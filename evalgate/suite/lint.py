"""Finds, before any call, what would keep a suite from running or from ever failing."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from evalgate.base.errors import suggest
from evalgate.base.records import Threshold, Turn, Watch
from evalgate.base.text import counted
from evalgate.checks.check import Check, Transcript
from evalgate.checks.grading import grade
from evalgate.config.yaml_source import Document
from evalgate.gate.drift import MEASURES
from evalgate.gate.metrics import RUN_METRICS
from evalgate.suite.types import Eval, Suite
from evalgate.targets.target import Target

_METRIC_NEEDS = {"total_tokens": "usage", "total_cost_usd": "cost"}
_UNREPORTED = {
    "tools": "does not report tool calls. For `http` or `recorded`, set its `tool_calls`; otherwise remove the check",
    "usage": "does not report token usage. For `http`, set its `usage` path; otherwise remove the check",
    "cost": "has no `price`. Add `price: {input_per_mtok: ..., output_per_mtok: ...}` to it",
}


def unreported(target: Target, need: str | None) -> str | None:
    """Why a target cannot give the evidence that a check needs."""
    if need == "cost":
        return unreported(target, "usage") or (None if target.config.price else _UNREPORTED["cost"])
    return _UNREPORTED[need] if need and need not in target.protocol.reports() else None


def mistakes_in_evals(suite: Suite) -> Iterator[str]:
    yield from _repeated_ids(suite.evals)
    for eval_ in suite.evals:
        for name in eval_.targets:
            if name not in suite.targets:
                yield f"{eval_.where}: there is no target `{name}`. {suggest(name, suite.targets)}"
            elif cause := _unanswerable(eval_, suite.targets[name]):
                yield f"{eval_.where}: target `{name}` cannot answer eval `{eval_.id}`: {cause}."
        yield from _missing_evidence(eval_, suite)
        if cause := _why_no_min_passes(eval_, suite):
            yield f"{eval_.where}: eval `{eval_.id}` has `min_passes: {eval_.min_passes}`, but {cause}."


def mistakes_in_whole(suite: Suite, document: Document) -> Iterator[str]:
    """These can be told only once every eval has loaded."""
    if not suite.evals:
        yield f"{suite.path}: has no evals, so nothing would run. Add one under `evals:`, or a file `evals/*.eval.py`."
    for threshold in suite.gate.thresholds:
        if problem := _threshold_mistake(threshold, suite):
            yield f"{document.where(('gate', 'thresholds', threshold.metric))}: {problem}"
    tags = (
        {tag.casefold() for eval_ in suite.evals for case in eval_.cases for tag in eval_.tags_of(case)}
        if suite.gate.by_tag
        else set()
    )
    for tag in (tag for tag in suite.gate.by_tag if tag.casefold() not in tags):
        if not any(eval_.load_fault for eval_ in suite.evals):
            where = document.where(("gate", "by_tag", tag))
            yield f"{where}: no case has the tag `{tag}`. {suggest(tag, sorted(tags))}"
    if suite.gate.min_kappa and not any(eval_.labelled or eval_.load_fault for eval_ in suite.evals):
        yield f"{document.where(('gate', 'min_kappa'))}: no eval has `labels` to hold its checks against. Add them."
    for watch in suite.gate.watch:
        if problem := _watch_mistake(watch, suite):
            yield f"{document.where(('gate', 'watch', watch.figure))}: {problem}"


def cannot_fail(suite: Suite) -> bool:
    gated = (not check.spec.soft or suite.gate.strict for eval_ in suite.evals for check in eval_.distinct_checks)
    unknown = any(eval_.has_unknown_checks for eval_ in suite.evals)
    return not (suite.gate.thresholds or suite.gate.watch or unknown or any(gated))


def _repeated_ids(evals: Sequence[Eval]) -> Iterator[str]:
    first: dict[str, Eval] = {}
    for eval_ in evals:
        if first.setdefault(eval_.id, eval_) is not eval_:
            yield f"{eval_.where}: the id `{eval_.id}` is also used at {first[eval_.id].where}. Give each eval its own."
    for case_id, uses in Counter(case.id for eval_ in first.values() for case in eval_.cases).items():
        if uses > 1:
            yield f"{evals[0].file}: two cases have the id `{case_id}`. Rename the eval or the row."


def _unanswerable(eval_: Eval, target: Target) -> str | None:
    if eval_.load_fault or eval_.skip or eval_.harness:
        return None
    most_turns = max(case.simulation.max_turns if case.simulation else len(case.steps) for case in eval_.cases)
    no_history = target.protocol.why_no_history() if any(case.history for case in eval_.cases) else None
    return no_history or target.protocol.why_unanswerable(eval_.cases, most_turns)


def _missing_evidence(eval_: Eval, suite: Suite) -> Iterator[str]:
    has_judge = bool(suite.config.judge and suite.config.judge.url) or suite.has_foundry_project
    for check in eval_.distinct_checks:
        kind = check.spec.kind
        if check.spec.type.grader == "judge" and not has_judge:
            yield f"{eval_.file}:{check.line}: `{kind}` needs a judge. Add `judge: {{url: ..., model: ...}}`."
        if kind == "similar" and not (suite.config.embeddings and suite.config.embeddings.url):
            yield f"{eval_.file}:{check.line}: `similar` needs a model. Add `embeddings: {{url: ..., model: ...}}`."
        if check.spec.type.grader == "evaluator" and eval_.cases[0].simulation:
            yield f"{eval_.file}:{check.line}: Foundry's evaluators do not grade a simulated conversation. Use a judge."
        for name in eval_.targets:
            if name in suite.targets and (cause := unreported(suite.targets[name], check.spec.needs)):
                yield f"{eval_.file}:{check.line}: `{kind}` cannot be graded, since target `{name}` {cause}."


def _why_no_min_passes(eval_: Eval, suite: Suite) -> str | None:
    if eval_.min_passes is None:
        return None
    if eval_.critical or any(case.traits and case.traits.critical for case in eval_.cases):
        return "a `critical` case must pass every trial. Keep one of the two"
    if suite.gate.mode == "regression":
        return "regression mode weighs a flaky case against its baseline instead. Remove it"
    return f"only {counted(eval_.repeats, 'repeat')}. Raise `repeats`" if eval_.min_passes > eval_.repeats else None


def _unmeasurable(metric: str, suite: Suite, measures: Collection[str]) -> str | None:
    if metric in measures:
        causes = ((name, unreported(each, _METRIC_NEEDS.get(metric))) for name, each in suite.called_targets.items())
        problems = (f"`{metric}` cannot be measured, since target `{name}` {why}." for name, why in causes if why)
        return next(problems, None)
    if metric in RUN_METRICS:
        return f"`{metric}` is no mean, so it can only have a threshold. Watch `avg_latency_seconds`."
    names = {check.spec.score_name for eval_ in suite.evals for check in eval_.distinct_checks}
    advice = suggest(metric, [*sorted(names), *measures])
    return None if can_produce(suite.evals, metric) else f"no check produces a score named `{metric}`. {advice}"


def _is_a_share(metric: str, suite: Suite) -> bool:
    specs = (check.spec for eval_ in suite.evals for check in eval_.distinct_checks)
    scales = {spec.type.scale for spec in specs if spec.score_name == metric and metric not in RUN_METRICS}
    return bool(scales) and "own" not in scales and not any(eval_.has_unknown_checks for eval_ in suite.evals)


def _threshold_mistake(threshold: Threshold, suite: Suite) -> str | None:
    metric = threshold.metric
    if _is_a_share(metric, suite) and not 0 <= threshold.bound <= 1:
        return f"`{metric}` is a mean of scores from 0 to 1, but its bound is {threshold.bound:g}. Write 90% as 0.9."
    return _unmeasurable(metric, suite, RUN_METRICS)


def _watch_mistake(watch: Watch, suite: Suite) -> str | None:
    if _is_a_share(watch.figure, suite) and not watch.relative and watch.tolerance >= 1:
        found = f"`{watch.figure}` is a mean of scores from 0 to 1, which cannot worsen by more than {watch.allowed}"
        return f"{found}. For a share, write {watch.allowed}%."
    return _unmeasurable(watch.figure, suite, MEASURES)


def can_produce(evals: Sequence[Eval], metric: str) -> bool:
    """Evals in Python and other tools name their scores only as they run."""
    names = {check.spec.score_name for eval_ in evals for check in eval_.distinct_checks}
    return metric in (*RUN_METRICS, *names) or any(eval_.has_unknown_checks for eval_ in evals)


def unsent_prompts(suite: Suite) -> Iterator[str]:
    for eval_ in suite.evals:
        targets = (suite.targets[name] for name in eval_.targets)
        deaf = [target.name for target in targets if target.protocol.calls_agent and not target.sends_system]
        if deaf and any(case.system for case in eval_.cases):
            cause = f"target `{deaf[0]}` has no place for one"
            yield f"{eval_.where}: the rows' system prompts are not sent, since {cause}."


def weak_evals(suite: Suite) -> Iterator[str]:
    for eval_ in suite.evals:
        case = eval_.cases[0]
        silence = Transcript([Turn(message=step.message, tool_calls=()) for step in case.steps], case.row)
        gates = [(turn, check) for turn, check in case.checks() if not check.spec.soft or suite.gate.strict]
        if case.simulation and any(check.spec.negate and check.spec.scope == "turn" for _, check in gates):
            yield f"{eval_.where}: a ban of eval `{eval_.id}` sees only the last turn. Add `scope: conversation`."
        if gates and all(_passes_on(check, silence, turn) for turn, check in gates):
            yield f"{eval_.where}: an empty reply would pass eval `{eval_.id}`. Add a check on what the reply must say."


def _passes_on(check: Check, transcript: Transcript, turn: int) -> bool:
    return check.spec.type.grader == "local" and grade(check, transcript, turn).passed is not False
