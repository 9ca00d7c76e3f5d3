"""What does not stop a run but is not passed over in silence: settings with no effect, and evals that prove little."""

from collections.abc import Iterator

from evalgate.base.outcome import Transcript
from evalgate.base.records import Turn
from evalgate.checks.check import Check
from evalgate.checks.evaluation import evaluate
from evalgate.suite.lint import ONLY_HTTP_RENDERS, unrendered_settings, unsent_part
from evalgate.suite.types import Eval, Suite
from evalgate.targets.target import Target

_SPENDING = ("total_tokens", "total_cost_usd")


def ignored_settings(suite: Suite) -> Iterator[str]:
    for target in suite.targets.values():
        if target.calls_agent:
            for warning in _ignored_by(target, suite):
                yield f"{suite.path}: target `{target.name}` {warning}."
    if len(suite.external_suites) == len(suite.evals):
        for key in ("timeout", "concurrency"):
            if key in suite.config.model_fields_set:
                yield f"{suite.path}: `{key}` has no effect on another tool's suite. Set it in that tool."


def _ignored_by(target: Target, suite: Suite) -> Iterator[str]:
    """Each warning completes "the target ..."."""
    for key, text in unrendered_settings(target).items():
        if "{{" in text:
            yield f"sends `{key}` as typed, braces and all. {ONLY_HTTP_RENDERS}"
    if not target.protocol.takes_tool_results and _is_given_tool_results(target, suite):
        yield "runs its tools itself, so `tool_results` is not used"


def _is_given_tool_results(target: Target, suite: Suite) -> bool:
    for eval_ in suite.evals:
        if target.name not in eval_.targets:
            continue
        for case in eval_.cases:
            for step in case.steps:
                if step.tool_results:
                    return True
    return False


def unseen_calls(suite: Suite) -> Iterator[str]:
    limits_spending = any(rule.metric in _SPENDING for rule in suite.gate.thresholds)
    limits_spending |= any(watch.figure in _SPENDING for watch in suite.gate.watch)
    for name, target in suite.called_targets.items():
        unseen = target.unseen_calls()
        has_limit = limits_spending or any(name in eval_.targets and _may_limit_calls(eval_) for eval_ in suite.evals)
        if unseen and has_limit:
            yield f"On target `{name}`, bans and limits do not see {unseen.cause}. {unseen.advice}."


def _may_limit_calls(eval_: Eval) -> bool:
    """Whether a call that is not seen, of a tool or a model, could have failed the eval."""
    if eval_.script or eval_.check_functions:
        return True
    for check in eval_.distinct_checks:
        spec = check.spec
        is_limit = spec.negate or spec.type.is_limit or spec.at_most is not None or spec.order == "exact"
        if spec.needs in ("tools", "usage", "cost") and is_limit:
            return True
    return False


def unsent_parts(suite: Suite) -> Iterator[str]:
    for eval_ in suite.evals:
        for name in eval_.targets:
            if part := unsent_part(eval_, eval_.cases, suite.targets[name]):
                yield f"{eval_.where}: the rows' {part} are not sent, since target `{name}` has no place for one."
                break


def weak_evals(suite: Suite) -> Iterator[str]:
    for eval_ in suite.evals:
        case = eval_.cases[0]
        silence = Transcript([Turn(message=step.message, tool_calls=()) for step in case.steps])
        gates = [(turn, check) for turn, check in case.checks() if not check.spec.soft or suite.gate.strict]
        if gates and all(_passes_on(check, silence, turn) for turn, check in gates):
            yield f"{eval_.where}: an empty reply would pass eval `{eval_.id}`. Add a check on what the reply must say."


def _passes_on(check: Check, transcript: Transcript, turn: int) -> bool:
    return check.spec.type.grader == "local" and evaluate(check, transcript, turn).passed is not False
