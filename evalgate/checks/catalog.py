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
_OWN_FUNCTION = CheckType(
    "python",
    "Your own check, as `file.py:function`.",
    lambda check: f"to satisfy {check.expected.name}",
    grader="code",
    scale="own",
    columns=(WHOLE_ROW,),
    score_name=lambda reference: reference.rpartition(":")[2],
)
_DECLARED = (
    value for module in (text, structure, tools, retrieval, budgets, judged) for value in vars(module).values()
)
CHECK_TYPES = {value.name: value for value in (*_DECLARED, _EVALUATOR, _OWN_FUNCTION) if isinstance(value, CheckType)}


def grader_of(result: CheckResult) -> GraderName:
    """A Python eval's own function has no type here."""
    return CHECK_TYPES[result.kind].grader if result.kind in CHECK_TYPES else "local"


def reads_tools(result: CheckResult) -> bool:
    return result.kind in CHECK_TYPES and CHECK_TYPES[result.kind].needs == "tools"
