"""A YAML eval's turns and checks, compiled once and filled in for each row."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evalgate.base.json_values import as_text, is_blank, parse_json
from evalgate.base.text import listed
from evalgate.checks.assertion import Assertion
from evalgate.checks.check import Check
from evalgate.checks.grading import prepare
from evalgate.config.columns import Columns
from evalgate.config.file_model import typed
from evalgate.config.templates import SlowTemplate, Template
from evalgate.config.yaml_source import Document, Location, read_yaml
from evalgate.datasets.prompts import INPUT_COLUMNS, prompt_of
from evalgate.suite.types import FunctionLoader, Step

_BRACKETED = re.compile(r"""\[(?:\s*|(?=.*[,"']).*)\]""", re.DOTALL)
_SEPARATED = re.compile(r"[;|\n]|,(?![0-9]{3})")


class Mistake(Exception):
    def __init__(self, location: Location, cause: str | ValueError, prefix: str = "") -> None:
        self.location = location
        self.message = f"{prefix}{cause}" + ("" if str(cause).endswith((".", "?")) else ".")
        self.costly = isinstance(cause, SlowTemplate)  # too slow to find again on every row


def definition_of(spec: Assertion) -> dict[str, Any]:
    """Without defaults, so that a modifier added by a later release changes no case's digest."""
    return spec.model_dump(exclude_defaults=True, by_alias=True)


class CheckPattern:
    def __init__(self, spec: Assertion, document: Document, location: Location, functions: FunctionLoader) -> None:
        self.spec = spec
        self.location = location
        self._line = document.line(location)
        expected = getattr(spec, spec.kind)
        if spec.kind == "json_schema" and isinstance(expected, str) and "{{" not in expected:
            file = read_yaml(document.path.parent / expected)
            expected = typed(file.value)
            document.notes += file.notes
        self.definition = [definition_of(spec), as_text(expected)]
        try:
            self._function = functions(expected or "", document.path.parent) if spec.type.grader == "code" else None
            self.definition += [self._function.digest] if self._function else []
            self._templates = Template(expected), Template(spec.arguments), Template(spec.inputs)
        except ValueError as error:
            raise Mistake(location, error) from None
        self.columns = set(spec.type.columns).union(*(template.columns for template in self._templates))
        self.doubts: dict[str, None] = {}  # warnings, in order
        self._constant: Check | None = None
        if all(template.constant for template in self._templates):
            self._constant = self.fill(Columns({}))

    def fill(self, row: Columns) -> Check:
        if self._constant:
            return self._constant
        expected, arguments, inputs = self._templates
        try:
            if column := expected.blank_column(row) or arguments.blank_column(row):
                raise ValueError(f"column `{column}` is empty, so the check would prove nothing. Fill it in")
            if not isinstance(wanted := arguments.render(row), dict | None):
                raise ValueError("`with` must give a mapping. For JSON in a text cell, add `| from_json`")
            value = self._function or prepare(
                self.spec, expected.render(row) if expected.constant else self._cells(expected, row)
            )
            self.doubts |= dict.fromkeys(self.spec.type.doubts(value))
            return Check(self.spec, value, wanted, inputs.render(row), self._line)
        except ValueError as error:
            raise Mistake(self.location, error, f"`{self.spec.kind}`: ") from None

    def _cells(self, expected: Template, row: Columns) -> Any:
        """A spreadsheet holds a list as text. Taken for one text, it would be found in no reply."""
        value, spec = expected.render(row), self.spec
        takes_list = spec.type.takes_list
        if not (takes_list or spec.kind in ("contains", "called_tool")):
            return value
        items = []
        for item in value if isinstance(value, list) else [value]:
            inner = list_in(item) if isinstance(item, str) else None
            items += inner if takes_list and inner is not None else [item]
            if isinstance(item, str) and (inner is None and _SEPARATED.search(item) if takes_list else inner):
                advice = 'For a list, write ["a", "b"]' if takes_list else "For a list, use `contains_any`"
                found = f"a cell of {listed(sorted(expected.columns))} looks like a list, but is read as one text"
                self.doubts[f"{found}. {advice}"] = None
        return items if takes_list else value


def list_in(cell: str) -> list[Any] | None:
    """As JSON or Python write one. `[1]` alone is more likely a citation."""
    if _BRACKETED.fullmatch(cell := cell.strip()):
        for parse in (parse_json, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return list(parse(cell))
    return None


class TurnPattern:
    """Without `send`, the message is the row's input column."""

    def __init__(
        self, send: str | None, tool_results: dict[str, Any], checks: Sequence[CheckPattern], at: Location
    ) -> None:
        self.checks = checks
        self.definition = [send, tool_results, [check.definition for check in checks]]
        self._location = (*at, "dataset" if send is None else "send")
        try:
            self._send = None if send is None else Template(send)
            self._tool_results = Template(tool_results)
        except ValueError as error:
            raise Mistake(self._location, error) from None

    @property
    def columns(self) -> set[str]:
        """Those that it sends."""
        return self._tool_results.columns | (self._send.columns if self._send else set())

    def implied_columns(self, row: Columns) -> tuple[str, ...]:
        return () if self._send else (self._input_column(row),)

    def _input_column(self, row: Columns) -> str:
        for name in INPUT_COLUMNS:
            if name in row:
                return name
        found = ", ".join(f"`{name}`" for name in row)
        cause = f"no column is named `input`, `query` or `question` (found {found})"
        raise Mistake(self._location, f'{cause}. Add a header row, or name the message with `send: "{{{{ column }}}}"`')

    def fill(self, row: Columns, *, from_dataset: bool) -> tuple[str | None, list[Step]]:
        """The row's system prompt, and one step or, for a cell that holds a conversation, several."""
        try:
            message = self._send.render(row) if self._send else row[self._input_column(row)]
            if from_dataset and is_blank(message):
                raise ValueError("the message to send is empty. Fill in its column, or remove the row")
            prompt = prompt_of(message)
            tool_results = self._tool_results.render(row)
        except ValueError as error:
            raise Mistake(self._location, error) from None
        steps = [Step(text, (), tool_results) for text in prompt.messages[:-1]]
        steps.append(Step(prompt.messages[-1], tuple([check.fill(row) for check in self.checks]), tool_results))
        return prompt.system, steps
