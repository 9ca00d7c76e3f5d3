"""Notices a server that cut a long prompt without saying so, as Ollama does to fit its context."""

import re
import string

from evalgate.base.errors import AttemptFailed
from evalgate.base.records import Usage

# A word, three digits or three characters of a script without spaces: each takes at least about one token.
_UNSPACED = "\u3040-\u9fff\uac00-\ud7af"
_PIECE = rf"\d{{1,3}}|[{_UNSPACED}]{{1,3}}|[^\s\d{_UNSPACED}{re.escape(string.punctuation)}]{{1,16}}"  # slow to compile
_FITS_ANY_CONTEXT = 1000  # pieces
_LEAST_TOKENS_A_PIECE = 0.7


def refuse_if_cut(sent: str, usage: Usage | None) -> None:
    """Raises AttemptFailed if the model reports far less input than any tokenizer makes of what it was sent."""
    if usage is None or not usage.input_tokens or usage.input_tokens >= len(sent):
        return
    pieces = len(re.findall(_PIECE, sent))
    if pieces > _FITS_ANY_CONTEXT and usage.input_tokens < pieces * _LEAST_TOKENS_A_PIECE:
        message = (
            f"it read {usage.input_tokens:,} tokens of about {pieces:,} words, so its server cut the prompt. "
            "Give it a larger context; for Ollama, set OLLAMA_CONTEXT_LENGTH"
        )
        raise AttemptFailed("ungraded", message, source="judge")
