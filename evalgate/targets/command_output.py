"""Finds a command's answer in what it printed. Logs and data that are taken for the reply would pass checks."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import as_text, parse_json
from evalgate.targets.content import NO_VALUE, OBJECT_NAME, reply_text, without_terminal_codes
from evalgate.targets.program import ANSWER_DECODER

_MOST_TRIED = 200  # of the lines that start like a mapping
_BESIDE_THE_REPLY = {"tool_calls", "context", "usage", "error"}
_CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
# As JSON, Python or Node write a mapping's key.
_OUR_KEY = re.compile(r"""[{,]\s*\\?["']?(?:reply|tool_?calls|context|usage)\\?["']?\s*:""", re.IGNORECASE)
# As the last line, also after a banner. `{}` is how JavaScript writes `{reply: undefined}`.
_NO_LAST_LINE = re.compile(rf"undefined|\{{\}}|{OBJECT_NAME.pattern}")
_LOG_FIELDS = {"level", "levelname", "log.level", "severity", "logger", "msg", "event", "time", "timestamp", "ts"}
_TO_STANDARD_ERROR = "Print logs to standard error"


def answer_in(output: bytes | bytearray, request: Mapping[str, Any]) -> dict[str, Any] | str:
    """The mapping, or else the reply's text. Raises AttemptFailed if the output is neither."""
    printed = output.decode("utf-8-sig", errors="replace").removesuffix("\n")
    printed = without_terminal_codes(printed)
    mappings = [mapping for mapping in _mappings_in(printed) if not _is_row(mapping, request["row"])]
    answers = [mapping for mapping in mappings if "reply" in mapping or _has_only_our_keys(mapping)]
    if len({as_text(answer["reply"]) for answer in answers if "reply" in answer}) > 1:
        raise _no_answer(f"printed several mappings, each with another `reply`. {_TO_STANDARD_ERROR}", printed)
    answers = [answer for answer in answers if not _is_log_line(answer, printed)]
    if answers:
        return answers[-1]

    if not printed.strip():
        raise _no_answer("printed nothing. Print the reply to standard output", None)
    if NO_VALUE.fullmatch(printed.strip()) or _NO_LAST_LINE.fullmatch(printed.strip().splitlines()[-1]):
        raise _no_answer("printed a missing value or an object's name. Print the text, or a mapping with it", printed)
    if b"\0" in output or printed.count("\ufffd") > output.count("\ufffd".encode()):
        raise _no_answer("printed what is not text in UTF-8. Set its encoding", printed)
    if _echoes(printed, request):
        raise _no_answer(f"printed its own request beside the reply. {_TO_STANDARD_ERROR}", printed)
    if _has_our_keys(printed) or any(mapping.get("error") for mapping in mappings):
        advice = "Print it as JSON, on a line of its own, with the text under `reply`"
        raise _no_answer(f"printed a mapping that cannot be read as its answer. {advice}", printed)
    return _as_reply(printed)


def _no_answer(what_it_did: str, printed: str | None) -> AttemptFailed:
    return AttemptFailed("bad_reply", f"the command {what_it_did}", printed)


def _mappings_in(printed: str) -> Iterator[dict[str, Any]]:
    """The JSON objects that start a line. One in the middle of a line may be part of a sentence."""
    starts = [match.start() for match in re.finditer(r"^\{", printed, re.MULTILINE)]
    end = 0
    for start in starts[-_MOST_TRIED:]:
        if start >= end:
            with suppress(ValueError, RecursionError):
                _, end = ANSWER_DECODER.raw_decode(printed, start)
                yield parse_json(printed[start:end], ANSWER_DECODER)


def _is_row(mapping: Mapping[str, Any], row: Mapping[str, Any]) -> bool:
    """A dataset may have a column named `reply`."""
    return len(row) > 1 and mapping == row


def _is_log_line(mapping: Mapping[str, Any], printed: str) -> bool:
    """A logger's record may have a field named `reply`."""
    return bool(mapping.keys() & _LOG_FIELDS) and _whole_json(printed) is None


def _has_only_our_keys(mapping: Mapping[str, Any]) -> bool:
    return bool(mapping) and mapping.keys() <= _BESIDE_THE_REPLY


def _has_our_keys(printed: str) -> bool:
    """Whether it holds a mapping like ours, other than in a block of code that a reply quotes."""
    text = _CODE_BLOCK.sub("", printed)
    start = text.find("{")
    return start >= 0 and _OUR_KEY.search(text, start) is not None


def _echoes(printed: str, request: Mapping[str, Any]) -> bool:
    """Whether it shows the request, its messages or its row."""
    if _shows(printed, {"session": request["session"]}):
        return True
    if _shows(printed, {"role": "user", "content": request["message"]}):
        return True
    row = request["row"]
    if len(row) < 2 or not _shows(printed, row):
        return False
    # A right answer in JSON may well have the row's own fields, but is not the very row with its question.
    value = _whole_json(printed)
    return value is None or (value == row and request["message"] in row.values())


def _shows(printed: str, fields: Mapping[str, Any]) -> bool:
    """Whether it has each key with the start of its value, up to where languages differ in how they escape it."""
    for key, value in fields.items():
        start = ""
        if isinstance(value, str):
            start = re.split(r"[^A-Za-z0-9 -]", value[:20])[0]
        if not re.search(rf"""[{{,]\s*\\?["']?{re.escape(key)}\\?["']?\s*:\s*\\?["'`]?{re.escape(start)}""", printed):
            return False
    return True


def _whole_json(printed: str) -> Any:
    try:
        return parse_json(printed)
    except ValueError:
        return None


def _as_reply(printed: str) -> dict[str, Any] | str:
    """A model's message or its content blocks are read as such. Other JSON stays as it was printed."""
    value = _whole_json(printed)
    if isinstance(value, dict | list):
        with suppress(ValueError, TypeError):
            if reply_text(value) == as_text(value):
                return printed
        return {"reply": value}
    return printed
