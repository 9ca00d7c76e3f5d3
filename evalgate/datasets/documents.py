"""JSON, JSON Lines and YAML, whose rows are mappings."""

import json
import math
import re
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from evalgate.base import limits
from evalgate.base.errors import UsageError
from evalgate.base.json_values import SpelledFloat, parse_json
from evalgate.base.text import listed
from evalgate.config.file_model import typed
from evalgate.config.yaml_source import Location, parse_yaml
from evalgate.datasets import adk
from evalgate.datasets.promptfoo import RUN_PROMPTFOO
from evalgate.datasets.rows import Row, RowProblems

_LIST_KEYS = ("data", "tests")  # Foundry's and promptfoo's
# Between rows nothing can be misread, so spare commas, comments and the marks of joined files may stand there.
_GAP = re.compile(r"(?:[\s,\ufeff\x1a]+|(?://|#).*|/\*(?s:.*?)\*/)*+")
_HINTS = (
    (r"['‘’“”]", "Use straight double quotes"),
    (r",?\s*[\]}]", "Look for a comma too many, or a bracket too few"),
    (r"//|/\*|#", "Remove the comment"),
    (r"True|False|None", "Write true, false and null, as `json.dumps` does"),
    (r"\\", "Write a backslash as `\\\\`"),
    (r"\s*\Z", "The file ends too early; close its brackets"),
)


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {sys.intern(key): value for key, value in pairs}  # or each row would have its own copies
    if len(mapping) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"it has the key `{key}` twice")
            seen.add(key)
    return mapping


def _finite_number(spelling: str) -> float | None:
    if spelling == "NaN":  # an empty cell that went through pandas
        return None
    number = SpelledFloat(spelling)
    if math.isinf(number):
        raise ValueError("it holds a number too large for JSON")
    return number


DECODER = json.JSONDecoder(
    object_pairs_hook=_without_repeated_keys, parse_float=_finite_number, parse_constant=_finite_number, strict=False
)


def json_rows(text: str, problems: RowProblems, *, one_a_line: bool) -> Iterator[Row]:
    """Objects one after another, in a list, or in a list under `data`, whatever the file's name promises."""
    line = 1
    counted_to = 0
    scanner = _Scanner(text, problems)
    for start, value in scanner.rows(one_a_line):
        line += text.count("\n", counted_to, start)
        counted_to = start
        read_row = adk.case_as_row if scanner.list_key in adk.CASES_KEYS else _as_row
        if row := read_row(value, line, problems):
            yield row


def yaml_rows(text: str, path: Path, problems: RowProblems) -> Iterator[Row]:
    document = parse_yaml(text, path, quoting=False)
    document.refuse_doubts(())
    values = document.value
    location: Location = ()
    if key := _list_key(values, problems):
        values = values[key]
        location = (key,)
    if values is None:
        return
    if not isinstance(values, list):
        raise problems.fatal("holds no list of rows", "Start each row with `-`, at the top or under `data:`")
    for index, value in enumerate(values):
        if row := _as_row(typed(value), document.line((*location, index)), problems):
            yield row


def _list_key(value: Any, problems: RowProblems) -> str | None:
    """The key that holds the rows, if the file's top value is a mapping around them."""
    if not isinstance(value, dict):
        return None
    if value.get("defaultTest"):
        advice = f"Move it under the eval's `assert`. {RUN_PROMPTFOO}"
        raise problems.fatal("promptfoo's `defaultTest` is not read", advice)
    if value.get("scenarios"):
        raise problems.fatal("promptfoo's `scenarios` are not read, so their tests would not run", RUN_PROMPTFOO)
    unread = [key for key in value if key not in ("tests", "description", "$schema") and value[key]]
    if unread and isinstance(value.get("tests"), list):
        problems.remarks.append(f"{problems.source}: only its `tests` are read, and not {listed(unread[:10])}.")
    for key in _LIST_KEYS:
        if isinstance(value.get(key), list):
            return key
    return None


def _adk_key(value: Any) -> str | None:
    for key in adk.CASES_KEYS:
        if isinstance(value, dict) and isinstance(value.get(key), list):
            return key
    return None


def _holds_columns(value: Any) -> bool:
    """Whether this is a table by columns, as pandas and Hugging Face's `to_dict` write one."""
    if not isinstance(value, dict) or not value:
        return False
    return all(_is_column(item) for item in value.values())


def _is_column(value: Any) -> bool:
    if isinstance(value, list):
        return not any(isinstance(item, dict) for item in value)
    return isinstance(value, dict) and all(key.isdigit() for key in value)


def _as_row(value: Any, number: int, problems: RowProblems) -> Row | None:
    """None for a value that is empty, or that is refused."""
    if value is None:
        return None
    if not isinstance(value, dict):
        cause = 'a row must be a mapping of columns, as in {"input": "Hello"}'
        problems.refuse(number, cause, "Wrap this value in one")
        return None
    if not value:
        return None
    # OpenAI's and Foundry's evals wrap each row, and may keep a recorded reply beside it.
    if isinstance(value.get("item"), dict) and value.keys() <= {"item", "sample"}:
        value = value | value["item"]
    return Row(value, number)


def _hint(text: str, position: int) -> str:
    """Advice on invalid JSON, by what stands where the parser stopped."""
    for pattern, hint in _HINTS:
        if re.compile(pattern).match(text, position):
            return hint
    return 'Look for a missing comma, quote or bracket, and write a quote inside a text as `\\"`'


class _Scanner:
    """Takes one JSON value at a time, so as to know where each row starts."""

    def __init__(self, text: str, problems: RowProblems) -> None:
        self._text = text
        self._problems = problems
        self.list_key: str | None = None  # under which the rows stand

    def rows(self, one_a_line: bool) -> Iterator[tuple[int, Any]]:
        """Each row's position in the text, and its value."""
        at = self._skip(0)
        while at < len(self._text):
            if self._text[at] == "[":
                end = yield from self._items(at)
            else:
                value, end = self._value(at)
                if one_a_line:
                    yield at, value
                elif key := _list_key(value, self._problems) or _adk_key(value):
                    self.list_key = key
                    yield from self._items(self._member(at, key))
                elif _holds_columns(value):
                    advice = 'Save a list of rows instead; in pandas, with `orient="records"`'
                    raise self._error(at, "this holds whole columns, not rows", advice)
                else:
                    yield at, value
            at = self._skip(end)

    def _items(self, start: int) -> Generator[tuple[int, Any], None, int]:
        """Yields the position and value of each item of the list at `start`. Returns where the list ends."""
        at = self._skip(start + 1)
        while not self._text.startswith("]", at):
            value, end = self._value(at)
            yield at, value
            at = self._skip(end)
        return at + 1

    def _member(self, start: int, wanted: str) -> int:
        """Where a key's value starts, in an object that is known to be valid."""
        end = start + 1
        while True:
            key, end = self._value(self._skip(end))
            at = self._skip(self._text.index(":", end) + 1)
            if key == wanted:
                return at
            _, end = self._value(at)

    def _skip(self, at: int) -> int:
        gap = _GAP.match(self._text, at)
        return gap.end() if gap else at

    def _value(self, at: int) -> tuple[Any, int]:
        """The value that starts here, and where it ends."""
        text = self._text
        try:
            value, end = DECODER.raw_decode(text, at)
            if end - at > 2 * limits.NESTING and text.count("[", at, end) + text.count("{", at, end) > limits.NESTING:
                parse_json(text[at:end], DECODER)  # for its limit on nesting
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
            raise self._error(at, f"this is not valid JSON: {cause}", _hint(text, error.pos)) from None
        except RecursionError:
            cause = f"this is nested deeper than the limit of {limits.NESTING} levels"
            raise self._error(at, cause, "Flatten it") from None
        except ValueError as error:
            cause = str(error).partition(";")[0]  # without Python's advice on a number of too many digits
            raise self._error(at, f"this cannot be read: {cause}", "Correct that") from None
        return value, end

    def _error(self, at: int, cause: str, advice: str) -> UsageError:
        return self._problems.fatal(cause, advice, line=self._text.count("\n", 0, at) + 1)
