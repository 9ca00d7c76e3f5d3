"""Reasoning that a model leaves in its reply. It is stripped only when asked: a team may be banning it."""

import re

from evalgate.base.records import Turn

_ADVICE = "Set `strip_thinking: true` on the target to remove it, or `false` to keep it."
_TAGS = "think|thinking|reasoning|thought"
_TAG = re.compile(f"</?(?:{_TAGS})>")
# A server's template may have opened the block, and a token limit may have cut it.
_BLOCK = re.compile(rf"<({_TAGS})>.*?(?:</\1>|\Z)|\A(?:(?!<(?:{_TAGS})>).)*?</(?:{_TAGS})>", re.DOTALL)


def with_thinking_settled(turn: Turn, strip: bool | None) -> Turn:
    if strip is False or not (tag := _TAG.search(turn.reply)):
        return turn
    if strip:
        return turn.model_copy(update={"reply": _BLOCK.sub("", turn.reply).strip(), "raw_reply": turn.reply})
    found = f"Replies hold a `{tag[0].replace('/', '')}` block, which checks read as part of the answer"
    return turn.model_copy(update={"warnings": (*turn.warnings, f"{found}. {_ADVICE}")})


def as_it_came(turn: Turn) -> Turn:
    """A stored turn, ready for today's setting."""
    warnings = tuple(warning for warning in turn.warnings if not warning.endswith(_ADVICE))
    return turn.model_copy(update={"reply": turn.raw_reply or turn.reply, "raw_reply": None, "warnings": warnings})
