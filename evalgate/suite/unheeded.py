"""Settings that a run will not act on. None is ignored in silence."""

from collections.abc import Iterator

from evalgate.base.json_values import as_text
from evalgate.suite.lint import unreported
from evalgate.suite.types import Suite
from evalgate.targets.target import Target

_MAY_LOOK_TEMPLATED = ("url", "path", "headers", "body", "system", "model")


def unheeded_settings(suite: Suite) -> Iterator[str]:
    for target in (target for target in suite.targets.values() if target.protocol.calls_agent):
        for cause in _of_target(target, suite):
            yield f"{suite.path}: target `{target.name}` {cause}."
    for key in ("timeout", "concurrency") if len(suite.harnessed) == len(suite.evals) else ():
        if key in suite.config.model_fields_set:
            yield f"{suite.path}: `{key}` has no effect on another tool's suite. Set it in that tool."
    judge = suite.config.judge
    if suite.config.max_cost and suite.uses("judge") and not (judge and judge.price):
        yield f"{suite.path}: `max_cost` cannot be enforced for the judge, which has no `price`. Add one."
    if suite.config.max_cost and suite.uses("evaluator"):
        yield f"{suite.path}: `max_cost` cannot be enforced for Foundry's evaluators, which report no cost."


def _of_target(target: Target, suite: Suite) -> Iterator[str]:
    if suite.config.max_cost and (cause := unreported(target, "cost")):
        yield f"{cause.partition('. ')[0]}, so `max_cost` cannot be enforced. Use `max_calls`, or give it what it lacks"
    for key in _MAY_LOOK_TEMPLATED:
        rendered = key in target.protocol.rendered_keys or (key == "body" and target.in_cloud)
        if not rendered and "{{" in as_text(getattr(target.config, key)):
            yield f"sends `{key}` as typed, braces and all. Only an `http` target's path, headers and body are rendered"
    evals = (eval_ for eval_ in suite.evals if target.name in eval_.targets)
    steps = (step for eval_ in evals for case in eval_.cases for step in case.steps)
    if not target.protocol.takes_tool_results and any(step.tool_results for step in steps):
        yield "runs its tools itself, so `tool_results` is not used"
