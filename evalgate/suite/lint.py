"""Finds, before any call, what would keep a suite from running or from ever failing."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from evalgate.base.attachments import Files
from evalgate.base.errors import Problem, suggest
from evalgate.base.json_values import as_text
from evalgate.base.manifest import Threshold, Watch
from evalgate.base.text import counted
from evalgate.checks.assertion import Assertion
from evalgate.config.columns import SESSION_STATE, WHOLE_ROW
from evalgate.config.yaml_source import Document
from evalgate.gate.drift import MEASURES
from evalgate.gate.metrics import RUN_METRICS
from evalgate.suite.types import Case, Eval, Suite
from evalgate.targets.openai_parts import why_not_in_chat
from evalgate.targets.target import Target

ONLY_HTTP_RENDERS = "Only an `http` target's path, headers and body are rendered"
_MAY_LOOK_TEMPLATED = ("url", "path", "headers", "body", "system", "model")
_FIRST_NAME_IN_BRACES = re.compile(r"\{\{\s*(\w+)")
_TEMPLATE_NAMES = ("row", "message", "messages", "session", "conversation_id")
_METRIC_NEEDS = {"total_tokens": "usage", "total_cost_usd": "cost"}
_UNREPORTED = {
    "tools": Problem(
        "does not report tool calls", "For `http` or `recorded`, set its `tool_calls`; otherwise remove the check"
    ),
    "usage": Problem("does not report token usage", "For `http`, set its `usage` path; otherwise remove the check"),
    "cost": Problem("has no `price`", "Add `price: {input_per_mtok: ..., output_per_mtok: ...}` to it"),
}


def unreported(target: Target, need: str | None) -> Problem | None:
    """Why a target cannot give the evidence that a check needs. The cause completes "the target ..."."""
    if need == "cost":
        if "usage" not in target.protocol.reports():
            return _UNREPORTED["usage"]
        if not target.config.price:
            return _UNREPORTED["cost"]
    elif need and need not in target.protocol.reports():
        return _UNREPORTED[need]
    return None


def mistakes_in_evals(suite: Suite) -> Iterator[Problem]:
    yield from _repeated_ids(suite.evals)
    for eval_ in suite.evals:
        for name in eval_.targets:
            if name not in suite.targets:
                yield Problem(f"there is no target `{name}`", suggest(name, suite.targets), eval_.where)
            elif problem := _why_unanswerable(eval_, suite.targets[name]):
                cause = f"target `{name}` cannot answer eval `{eval_.id}`: {problem.cause}"
                yield Problem(cause, problem.advice, eval_.where)
        yield from _ungradable_checks(eval_, suite)
        if problem := _why_graders_cannot_see_files(eval_):
            yield problem
        if problem := _why_min_passes_cannot_work(eval_, suite):
            cause = f"eval `{eval_.id}` has `min_passes: {eval_.min_passes}`, but {problem.cause}"
            yield Problem(cause, problem.advice, eval_.where)


def mistakes_in_whole(suite: Suite, document: Document) -> Iterator[Problem]:
    """The mistakes that can be told only once every eval has loaded."""
    if not suite.evals:
        advice = "Add one under `evals:`, or a file `evals/*.eval.py`"
        yield Problem("has no evals, so nothing would run", advice, suite.path)
    for threshold in suite.gate.thresholds:
        if problem := _threshold_mistake(threshold, suite):
            yield replace(problem, where=document.where(("gate", "thresholds", threshold.metric)))
    all_loaded = not any(eval_.load_fault for eval_ in suite.evals)
    if suite.gate.by_tag and all_loaded:
        tags = {tag.casefold() for tag in tags_in(suite.evals)}
        for tag in suite.gate.by_tag:
            if tag.casefold() not in tags:
                where = document.where(("gate", "by_tag", tag))
                yield Problem(f"no case has the tag `{tag}`", suggest(tag, sorted(tags)), where)
    if suite.gate.min_kappa and all_loaded and not any(eval_.labelled for eval_ in suite.evals):
        where = document.where(("gate", "min_kappa"))
        yield Problem("no eval has `labels` to hold its checks against", "Add them", where)
    for watch in suite.gate.watch:
        if problem := _watch_mistake(watch, suite):
            yield replace(problem, where=document.where(("gate", "watch", watch.figure)))


def unenforceable_cost_cap(suite: Suite, *, calls_agent: bool) -> Iterator[Problem]:
    """What would spend money that `max_cost` does not count."""
    if not suite.config.max_cost:
        return
    lacks = {}  # by who spends
    for name, target in suite.called_targets.items():
        if calls_agent and target.calls_agent and (lack := unreported(target, "cost")):
            lacks[f"target `{name}`"] = lack
    if suite.uses("judge") and not (suite.config.judge and suite.config.judge.price):
        lacks["`judge`"] = _UNREPORTED["cost"]
    if suite.uses("embeddings") and not (suite.config.embeddings and suite.config.embeddings.price):
        lacks["`embeddings`"] = _UNREPORTED["cost"]
    for spender, lack in lacks.items():
        advice = "Use `max_calls` instead"
        if lack == _UNREPORTED["cost"]:
            advice = f"{lack.advice}, or use `max_calls` instead"
        yield Problem(f"`max_cost` cannot be enforced, since {spender} {lack.cause}", advice, suite.path)


def cannot_fail(suite: Suite) -> bool:
    if suite.gate.thresholds or suite.gate.watch or _has_unknown_checks(suite.evals):
        return False
    return not any(suite.gate.strict or not spec.soft for spec in _assertions(suite.evals))


def can_produce(evals: Sequence[Eval], metric: str) -> bool:
    """Whether these evals may give this metric. Those in Python and external suites name scores only as they run."""
    return metric in RUN_METRICS or metric in _score_names(evals) or _has_unknown_checks(evals)


def tags_in(evals: Sequence[Eval]) -> list[str]:
    """The tags of all cases, sorted."""
    tags: set[str] = set()
    for eval_ in evals:
        for case in eval_.cases:
            tags.update(eval_.tags_of(case))
    return sorted(tags)


def _assertions(evals: Sequence[Eval]) -> Iterator[Assertion]:
    for eval_ in evals:
        for check in eval_.distinct_checks:
            yield check.spec


def _score_names(evals: Sequence[Eval]) -> set[str]:
    return {spec.score_name for spec in _assertions(evals)}


def _has_unknown_checks(evals: Sequence[Eval]) -> bool:
    return any(eval_.has_unknown_checks for eval_ in evals)


def _repeated_ids(evals: Sequence[Eval]) -> Iterator[Problem]:
    by_id: dict[str, Eval] = {}
    case_ids: Counter[str] = Counter()
    for eval_ in evals:
        if eval_.id in by_id:
            cause = f"the id `{eval_.id}` is also used at {by_id[eval_.id].where}"
            yield Problem(cause, "Give each eval its own", eval_.where)
        else:
            by_id[eval_.id] = eval_
            case_ids.update(case.id for case in eval_.cases)
    for case_id, uses in case_ids.items():
        if uses > 1:
            yield Problem(f"two cases have the id `{case_id}`", "Rename the eval or the row", evals[0].file)


def _why_unanswerable(eval_: Eval, target: Target) -> Problem | None:
    if eval_.load_fault or eval_.skip or eval_.external:
        return None
    has_history = any(case.history for case in eval_.cases)
    if has_history and (problem := target.protocol.why_no_history()):
        return problem
    for case in eval_.cases:
        for files in case.files_by_message:
            if problem := target.why_unsendable(files, case.row):
                return replace(problem, cause=f"case `{case.id}` has a file, but {problem.cause}")
        turns = _files_by_turn(case)
        for number in range(1, len(turns) + 1):
            if problem := target.protocol.why_last_turn_fails(case, turns[:number]):
                return replace(problem, cause=f"turn {number} of case `{case.id}` {problem.cause}")
    if part := unsent_part(eval_, [case for case in eval_.cases if case.has_ban], target):
        cause = f"it has no place for the rows' {part}, and without them a ban proves nothing"
        return Problem(cause, "Use a protocol that sends them, or take them out of the rows")
    if problem := _unfilled_template(eval_, target):
        return problem
    return target.protocol.why_unanswerable(eval_.cases, max(map(_most_turns, eval_.cases)))


def _files_by_turn(case: Case) -> list[Files]:
    """Of the turns that are known before the run."""
    if case.skip or case.script_files or case.may_attach_more:
        return []
    turns = [step.files for step in case.steps]
    if not turns or _most_turns(case) > len(turns):  # a script's message, or a simulated user's
        turns.append(())
    return turns


def unsent_part(eval_: Eval, cases: Sequence[Case], target: Target) -> str | None:
    """What the rows of these cases hold for the agent beside their messages, and cannot reach it."""
    if not target.calls_agent:
        return None
    if not target.sends_system and any(case.system for case in cases):
        return "system prompts"
    may_get_state = eval_.setup or eval_.script or target.row_columns & {SESSION_STATE, WHOLE_ROW}
    if not may_get_state and any(case.row.get(SESSION_STATE) for case in cases):
        return "session states"
    return None


def unrendered_settings(target: Target) -> dict[str, str]:
    """The text of each setting in which `{{ }}` might be expected to work, and does not."""
    texts = {}
    for key in _MAY_LOOK_TEMPLATED:
        if key not in target.protocol.rendered_keys and not (key == "body" and target.in_cloud):
            texts[key] = as_text(getattr(target.config, key))
    return texts


def _unfilled_template(eval_: Eval, target: Target) -> Problem | None:
    """Braces around other names, and any in a prompt's own file, may be meant for the agent."""
    for key, text in unrendered_settings(target).items():
        if key == "system" and target.config.system_file:
            continue
        for name in _FIRST_NAME_IN_BRACES.findall(text):
            if name in _TEMPLATE_NAMES or name in eval_.cases[0].row:
                return Problem(f"its `{key}` names `{name}` in braces, but would be sent as typed", ONLY_HTTP_RENDERS)
    return None


def _most_turns(case: Case) -> int:
    if case.simulation:
        return case.simulation.max_turns
    return len(case.steps)


def _ungradable_checks(eval_: Eval, suite: Suite) -> Iterator[Problem]:
    """The checks that lack a model to grade them, or evidence that a target does not report."""
    has_judge = bool(suite.config.judge and suite.config.judge.url) or suite.has_foundry_project
    has_embeddings = bool(suite.config.embeddings and suite.config.embeddings.url)
    for check in eval_.distinct_checks:
        kind = check.spec.kind
        grader = check.spec.type.grader
        where = f"{eval_.file}:{check.line}"
        if grader == "judge" and not has_judge:
            yield Problem(f"`{kind}` needs a judge", "Add `judge: {url: ..., model: ...}`", where)
        if grader == "embeddings" and not has_embeddings:
            yield Problem(f"`{kind}` needs a model", "Add `embeddings: {url: ..., model: ...}`", where)
        if grader == "evaluator" and eval_.cases[0].simulation:
            yield Problem("Foundry's evaluators do not grade a simulated conversation", "Use a judge", where)
        for name in eval_.targets:
            if name in suite.targets and (lack := unreported(suite.targets[name], check.spec.needs)):
                yield Problem(f"`{kind}` cannot be graded, since target `{name}` {lack.cause}", lack.advice, where)


def _why_graders_cannot_see_files(eval_: Eval) -> Problem | None:
    for case in eval_.cases:
        if not (files := case.files):
            continue
        for _, check in case.checks():
            where = f"{eval_.file}:{check.line}"
            if check.spec.type.grader == "evaluator":
                cause = f"case `{case.id}` has a file, but Foundry's evaluators are sent only text"
                return Problem(cause, "Use a judge", where)
            if check.spec.type.grader == "judge" and (problem := why_not_in_chat(files)):
                return Problem(f"case `{case.id}` has a file for the judge, but {problem.cause}", problem.advice, where)
    return None


def _why_min_passes_cannot_work(eval_: Eval, suite: Suite) -> Problem | None:
    if eval_.min_passes is None:
        return None
    if eval_.critical or any(case.traits and case.traits.critical for case in eval_.cases):
        return Problem("a `critical` case must pass every trial", "Keep one of the two")
    if suite.gate.mode == "regression":
        return Problem("regression mode weighs a flaky case against its baseline instead", "Remove it")
    if eval_.min_passes > eval_.repeats:
        return Problem(f"only {counted(eval_.repeats, 'repeat')}", "Raise `repeats`")
    return None


def _why_unmeasurable(metric: str, suite: Suite, measures: Collection[str]) -> Problem | None:
    """`measures` are the run's own metrics that may be named here. Any other name must be a score's."""
    if metric in measures:
        for name, target in suite.called_targets.items():
            if lack := unreported(target, _METRIC_NEEDS.get(metric)):
                return Problem(f"`{metric}` cannot be measured, since target `{name}` {lack.cause}", lack.advice)
        return None
    if metric in RUN_METRICS:
        return Problem(f"`{metric}` is no mean, so it can only have a threshold", "Watch `avg_latency_seconds`")
    if can_produce(suite.evals, metric):
        return None
    known = [*sorted(_score_names(suite.evals)), *measures]
    return Problem(f"no check produces a score named `{metric}`", suggest(metric, known))


def _is_a_share(metric: str, suite: Suite) -> bool:
    """Whether the metric is known to be a mean of scores from 0 to 1."""
    if metric in RUN_METRICS or _has_unknown_checks(suite.evals):
        return False
    scales = {spec.type.scale for spec in _assertions(suite.evals) if spec.score_name == metric}
    return bool(scales) and "own" not in scales


def _threshold_mistake(threshold: Threshold, suite: Suite) -> Problem | None:
    metric = threshold.metric
    if _is_a_share(metric, suite) and not 0 <= threshold.bound <= 1:
        cause = f"`{metric}` is a mean of scores from 0 to 1, but its bound is {threshold.bound:g}"
        return Problem(cause, "Write 90% as 0.9")
    return _why_unmeasurable(metric, suite, RUN_METRICS)


def _watch_mistake(watch: Watch, suite: Suite) -> Problem | None:
    if _is_a_share(watch.figure, suite) and not watch.relative and watch.tolerance >= 1:
        cause = f"`{watch.figure}` is a mean of scores from 0 to 1, which cannot worsen by more than {watch.allowed}"
        return Problem(cause, f"For a share, write {watch.allowed}%")
    return _why_unmeasurable(watch.figure, suite, MEASURES)
