"""JSON, JSON Lines and YAML, whose rows are mappings."""

import json
import math
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from evalgate.base import limits
from evalgate.base.errors import UsageError
from evalgate.base.json_values import SpelledFloat, parse_json
from evalgate.base.text import listed
from evalgate.config.file_model import typed
from evalgate.config.yaml_source import parse_yaml
from evalgate.datasets.promptfoo import RUN_PROMPTFOO
from evalgate.datasets.rows import Row, RowProblems

_LIST_KEYS = ("data", "tests")  # Foundry's and promptfoo's
# Between rows nothing can be misread, so spare commas, comments and the marks of joined files may stand there.
_GAP = re.compile(r"(?:[\s,\ufeff\x1a]+|(?://|#).*|/\*(?s:.*?)\*/)*+")
_NOT_A_MAPPING = 'a row must be a mapping of columns, as in {"input": "Hello"}. Wrap this value in one.'
_HINTS = (  # by what stands where the parser stopped
    (r"['‘’“”]", "Use straight double quotes"),
    (r",?\s*[\]}]", "Look for a comma too many, or a bracket too few"),
    (r"//|/\*|#", "Remove the comment"),
    (r"True|False|None", "Write true, false and null, as `json.dumps` does"),
    (r"\\", "Write a backslash as `\\\\`"),
    (r"\s*\Z", "The file ends too early; close its brackets"),
    (r"", 'Look for a missing comma, quote or bracket, and write a quote inside a text as `\\"`'),
)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"it has the key `{key}` twice")
            seen.add(key)
    return mapping


def _finite(spelling: str) -> float | None:
    if spelling == "NaN":  # an empty cell that went through pandas
        return None
    number = SpelledFloat(spelling)
    if math.isinf(number):
        raise ValueError("it holds a number too large for JSON")
    return number


DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_finite, parse_constant=_finite, strict=False)


def json_rows(text: str, problems: RowProblems, *, one_a_line: bool) -> Iterator[Row]:
    """Objects one after another, in a list, or in a list under `data`, whatever the file's name promises."""
    line, counted_to = 1, 0
    for start, value in _Scanner(text, problems).rows(one_a_line):
        line += text.count("\n", counted_to, start)
        counted_to = start
        yield from _row(value, line, problems)


def yaml_rows(text: str, path: Path, problems: RowProblems) -> Iterator[Row]:
    document = parse_yaml(text, path, quoting=False)
    problems.remarks += document.warnings
    value = document.value
    key = _list_key(value, problems)
    rows = value[key] if key else value
    if not isinstance(rows, list | None):
        raise problems.fatal("holds no list of rows. Start each row with `-`, at the top or under `data:`.")
    for index, row in enumerate(rows or ()):
        yield from _row(typed(row), document.line((key, index) if key else (index,)), problems)


def _list_key(value: Any, problems: RowProblems) -> str | None:
    if not isinstance(value, dict):
        return None
    if value.get("defaultTest"):
        raise problems.fatal(
            f"promptfoo's `defaultTest` is not read. Move it under the eval's `assert`. {RUN_PROMPTFOO}"
        )
    if value.get("scenarios"):
        raise problems.fatal(f"promptfoo's `scenarios` are not read, so their tests would not run. {RUN_PROMPTFOO}")
    unread = [key for key in value if key not in ("tests", "description", "$schema") and value[key]]
    if unread and isinstance(value.get("tests"), list):
        problems.remarks.append(f"{problems.source}: only its `tests` are read, and not {listed(unread[:10])}.")
    return next((key for key in _LIST_KEYS if isinstance(value.get(key), list)), None)


def _is_column(value: Any) -> bool:
    """As pandas and Hugging Face's `to_dict` write one."""
    if isinstance(value, list):
        return not any(isinstance(item, dict) for item in value)
    return isinstance(value, dict) and all(map(str.isdigit, value))


def _row(value: Any, number: int, problems: RowProblems) -> Iterator[Row]:
    if isinstance(value, dict):
        # OpenAI's and Foundry's evals wrap each row, and may keep a recorded reply beside it.
        if isinstance(value.get("item"), dict) and value.keys() <= {"item", "sample"}:
            value = value | value["item"]
        if value:
            yield Row(value, number)
    elif value is not None:
        problems.refuse(number, _NOT_A_MAPPING)


class _Scanner:
    """Takes one JSON value at a time, so as to know where each row starts."""

    def __init__(self, text: str, problems: RowProblems) -> None:
        self._text = text
        self._problems = problems

    def rows(self, one_a_line: bool) -> Iterator[tuple[int, Any]]:
        at = self._skip(0)
        while at < len(self._text):
            if self._text[at] == "[":
                end = yield from self._items(at)
            else:
                value, end = self._value(at)
                if not one_a_line and (key := _list_key(value, self._problems)):
                    yield from self._items(self._member(at, key))
                elif not one_a_line and isinstance(value, dict) and value and all(map(_is_column, value.values())):
                    advice = 'Save a list of rows instead; in pandas, with `orient="records"`'
                    raise self._error(at, f"this holds whole columns, not rows. {advice}.")
                else:
                    yield at, value
            at = self._skip(end)

    def _items(self, start: int) -> Generator[tuple[int, Any], None, int]:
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
        text = self._text
        try:
            value, end = DECODER.raw_decode(text, at)
            if end - at > 2 * limits.NESTING and text.count("[", at, end) + text.count("{", at, end) > limits.NESTING:
                parse_json(text[at:end], DECODER)  # for its limit on nesting
        except json.JSONDecodeError as error:
            hint = next(hint for pattern, hint in _HINTS if re.compile(pattern).match(text, error.pos))
            cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
            raise self._error(at, f"this is not valid JSON: {cause}. {hint}.") from None
        except RecursionError:
            cause = f"this is nested deeper than the limit of {limits.NESTING} levels"
            raise self._error(at, f"{cause}. Flatten it.") from None
        except ValueError as error:
            raise self._error(at, f"this cannot be read: {str(error).partition(';')[0]}. Correct that.") from None
        return value, end

    def _error(self, at: int, message: str) -> UsageError:
        return self._problems.fatal(message, self._text.count("\n", 0, at) + 1)
