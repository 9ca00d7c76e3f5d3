"""Every type of check, by the key that names it."""

from evalgate.base.records import CheckResult
from evalgate.checks import budgets, judged, retrieval, structure, text, tools
from evalgate.checks.check import CheckType, GraderName
from evalgate.config.columns import WHOLE_ROW

_EVALUATOR = CheckType(
    "foundry",
    "A Foundry evaluator, built-in or custom, by name.",
    lambda check: f"to pass {check.expected}",
    grader="evaluator",
    modifiers={"arguments", "inputs"},
    scale="own",
    columns=("expected", "ground_truth", "context", "tool_definitions", "expected_actions"),
    score_name=lambda evaluator: evaluator.removeprefix("builtin."),
)
_TEAM_FUNCTION = CheckType(
    "python",
    "Your own check, as `file.py:function`.",
    lambda check: f"to satisfy {check.expected.name}",
    grader="code",
    scale="own",
    columns=(WHOLE_ROW,),
    score_name=lambda reference: reference.rpartition(":")[2],
)


def _declared_types() -> list[CheckType]:
    """In the order in which the editor's schema and error messages list them."""
    declared = []
    for module in (text, structure, tools, retrieval, budgets, judged):
        declared += [value for value in vars(module).values() if isinstance(value, CheckType)]
    return [*declared, _EVALUATOR, _TEAM_FUNCTION]


CHECK_TYPES = {check_type.name: check_type for check_type in _declared_types()}


def grader_of(result: CheckResult) -> GraderName:
    if result.kind not in CHECK_TYPES:  # a function that an eval in Python gave to `t.check`
        return "local"
    return CHECK_TYPES[result.kind].grader


def reads_tools(result: CheckResult) -> bool:
    return result.kind in CHECK_TYPES and CHECK_TYPES[result.kind].needs == "tools"
