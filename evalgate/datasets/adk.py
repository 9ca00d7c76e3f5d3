"""An eval set of Google's Agent Development Kit, in which each case is a conversation."""

from typing import Any

from pydantic.alias_generators import to_camel

from evalgate.config.columns import SESSION_STATE
from evalgate.datasets.rows import Row, RowProblems
from evalgate.targets.content import content_text

CASES_KEYS = ("eval_cases", "evalCases")
_OWN_CALLS = ("adk_request_confirmation", "adk_request_input", "adk_request_credential")  # no model makes these


def case_as_row(case: Any, number: int, problems: RowProblems) -> Row | None:
    """None for a case that is refused."""
    try:
        return _read_case(case, number, problems)
    except (LookupError, TypeError, AttributeError, ValueError):
        advice = "Give it an `eval_id`, and a `conversation` whose turns each have `user_content` with `parts`"
        problems.refuse(number, "this is not a case of an ADK eval set", advice)
        return None


def _read_case(case: Any, number: int, problems: RowProblems) -> Row | None:
    turns = _field(case, "conversation")
    if not turns and _field(case, "conversation_scenario"):
        problems.refuse(number, "this case has a scenario, and no messages to send", "Write it as an eval's `simulate`")
        return None
    messages = [_field(turn, "user_content")["parts"] for turn in turns]
    for parts in messages:
        if any(part.get("text") is None for part in parts):
            problems.refuse(number, "a message has a part that is not text, and only text is sent", "Remove that part")
            return None

    replies = [content_text((_field(turn, "final_response") or {}).get("parts")) for turn in turns]
    calls = [_calls_in(turn) for turn in turns]
    values = {
        "id": _field(case, "eval_id"),
        "input": [content_text(parts) for parts in messages],
        "expected": replies[-1],
        "expected_tools": calls[-1],
        "all_expected": replies,
        "all_expected_tools": [call for of_turn in calls for call in of_turn],
        SESSION_STATE: _field(_field(case, "session_input") or {}, "state") or None,
    }
    return Row(values, number)


def _calls_in(turn: Any) -> list[dict[str, Any]]:
    """A turn's calls, as `tool_sequence` takes them. A set lists them, or the events that hold them."""
    steps = _field(turn, "intermediate_data") or {}
    calls = list(_field(steps, "tool_uses") or ())
    for event in _field(steps, "invocation_events") or ():
        for part in (event.get("content") or {}).get("parts") or ():
            if call := _field(part, "function_call"):
                calls.append(call)
    return [{"name": call["name"], "with": call.get("args") or {}} for call in calls if call["name"] not in _OWN_CALLS]


def _field(holder: Any, name: str) -> Any:
    """ADK reads both spellings of a name."""
    return holder.get(name, holder.get(to_camel(name)))
