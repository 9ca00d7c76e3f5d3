"""Why a model stopped, under the names that servers give it."""

import re
from contextlib import suppress

from evalgate.base.json_values import parse_json

FILTERED = "content_filter"
WAS_FILTERED = "A content filter blocked some messages or replies, so checks that only ban things pass on them."
_WHOLE = {"stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed", "finished"}
_WHOLE |= {"tool_calls", "tool_call", "tool_use", "function_call"}
_EARLY = re.compile(
    r"length|max_\w*tokens|limit|exceed|context_window|filter|safety|recitation|block|prohibit|spii|guardrail|refus"
    r"|abort|cancel|interrupt|timeout|pause|error|fail|malformed|invalid|incomplete|insufficient|repetition"
)


def read_ending(reason: str | None) -> tuple[str | None, tuple[str, ...]]:
    """The reason if it cut the reply short, and a warning if it is unknown."""
    name = re.sub(r"\W", "_", reason or "", flags=re.ASCII).lower()
    if not name or name in _WHOLE:
        return None, ()
    if _EARLY.search(name):
        return reason, (WAS_FILTERED,) if name == FILTERED else ()
    shown = f" `{reason}`" if re.fullmatch(r"[\w-]{1,40}", reason or "") else ""  # a private run keeps warnings
    return None, (f"Replies ended with an unknown finish reason{shown}, which `succeeded` takes for a whole reply.",)


def names_the_filter(body: str) -> bool:
    """Whether an error is that of Azure's content filter."""
    with suppress(ValueError, LookupError, TypeError):
        return bool(parse_json(body)["error"]["code"] == FILTERED)
    return False
