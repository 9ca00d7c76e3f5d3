"""A YAML eval's turns and checks, compiled once and filled in for each row."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from evalgate.base.errors import Problem
from evalgate.base.json_values import as_text, is_blank
from evalgate.base.lists import list_in
from evalgate.base.text import listed
from evalgate.checks.assertion import Assertion
from evalgate.checks.check import Check, as_list
from evalgate.checks.evaluation import prepare
from evalgate.config.columns import Columns
from evalgate.config.file_model import typed
from evalgate.config.templates import SlowTemplate, Template
from evalgate.config.yaml_source import Document, Location, read_yaml
from evalgate.datasets.prompts import INPUT_COLUMNS, prompt_of
from evalgate.datasets.rows import Dataset
from evalgate.suite.attachments import AttachPattern, FileFinder, why_files_are_lost
from evalgate.suite.types import FunctionLoader, Step

_FIGURE = re.compile(r"[0-9.]+|true|false")  # what follows one is surely a comment
_IN_A_CELL = "a part of a row's value checks nothing. To see which, write that value in the config"  # quotes no cell
_SEPARATED = re.compile(r"[;|\n]|,(?![0-9]{3})")
_NAME = r"\w[\w.&'-]*+(?: [\w.&'-]++)?"  # of one or two words
_NAMES = re.compile(rf"{_NAME}(?: ?[;|] ?{_NAME})+")


class Mistake(Exception):
    """A problem at a location in the config. Whoever catches it knows the file, and the row if there is one."""

    def __init__(self, location: Location, cause: str, advice: str | None = None) -> None:
        self.location = location
        self.problem = Problem(cause, advice)
        self.costly = False  # too slow to find again on every row

    @classmethod
    def from_error(cls, location: Location, error: ValueError, prefix: str = "") -> Self:
        mistake = cls(location, f"{prefix}{error}")
        mistake.costly = isinstance(error, SlowTemplate)
        return mistake

    def at(self, where: str) -> Problem:
        return replace(self.problem, where=where)


def definition_of(spec: Assertion) -> dict[str, Any]:
    """The assertion as a digest takes it. Defaults are left out, so that a new modifier changes no case's digest."""
    return spec.model_dump(exclude_defaults=True, by_alias=True)


def covers_every_turn(spec: Assertion) -> bool:
    """Of an assertion on a whole eval, and not on one of its turns."""
    return spec.is_ban and "scope" not in spec.model_fields_set


class CheckPattern:
    """An assertion whose values may be templates. Raises Mistake."""

    def __init__(
        self,
        spec: Assertion,
        check_id: str,
        document: Document,
        location: Location,
        functions: FunctionLoader,
        *,
        of_whole_eval: bool = False,
    ) -> None:
        self.spec = spec
        self.location = location
        self.warnings: dict[str, None] = {}  # in order, each once
        self._id = check_id
        self._on_every_turn = of_whole_eval and covers_every_turn(spec)
        self._line = document.line(location)
        self._prefix = f"`{spec.kind}`: "

        expected = getattr(spec, spec.kind)
        if not _FIGURE.fullmatch(as_text(expected)):
            document.refuse_doubts((*location, spec.kind))
        document.refuse_doubts((*location, "with"), (*location, "extract"))
        if spec.type.may_name_file and isinstance(expected, str) and "{{" not in expected:
            file = read_yaml(document.path.parent / expected)
            expected = typed(file.value)
            document.notes += file.notes
        self.definition = [definition_of(spec), as_text(expected)]
        self._function = None
        try:
            if spec.type.grader == "code":
                self._function = functions(expected or "", document.path.parent)
                self.definition.append(self._function.digest)
            self._expected = Template(expected)
            self._arguments = Template(spec.arguments)
            self._inputs = Template(spec.inputs)
        except ValueError as error:
            raise Mistake.from_error(location, error) from None

        self.columns = {*spec.type.columns, *self._expected.columns, *self._arguments.columns, *self._inputs.columns}
        self._constant: Check | None = None
        if self._expected.constant and self._arguments.constant and self._inputs.constant:
            self._constant = self.fill(Columns({}))

    def fill(self, row: Columns) -> Check:
        if self._constant:
            return self._constant
        if column := self._expected.blank_column(row) or self._arguments.blank_column(row):
            cause = f"{self._prefix}column `{column}` is empty, so the check would prove nothing"
            raise Mistake(self.location, cause, "Fill it in")
        try:
            arguments = self._arguments.render(row)
            if not isinstance(arguments, dict | None):
                cause = f"{self._prefix}`with` must give a mapping"
                raise Mistake(self.location, cause, "For JSON in a text cell, add `| from_json`")
            expected = self._function or prepare(self.spec, self._render_expected(row))
            for warning in self.spec.type.warnings(expected):
                self.warnings[warning if self._expected.constant else _IN_A_CELL] = None
            return Check(
                self.spec, expected, arguments, self._inputs.render(row), self._line, self._id, self._on_every_turn
            )
        except ValueError as error:
            raise Mistake.from_error(self.location, error, self._prefix) from None

    def _render_expected(self, row: Columns) -> Any:
        """A spreadsheet holds a list as text. Taken for one text, it would be found in no reply."""
        value = self._expected.render(row)
        if self._expected.constant:
            return value
        if self.spec.type.takes_list:
            return self._items_in(value, row)
        if self.spec.type.warns_of_lists and isinstance(value, str) and self._looks_like_several(value):
            if self.spec.type.needs == "tools":
                self._object_to_list("Name one tool; for several, use `only_tools` or `tool_sequence`")
            else:
                self._object_to_list('Use `contains_any`, and write a list as ["a", "b"] and one text as ["a; b"]')
        return value

    def _looks_like_several(self, text: str) -> bool:
        """Of a check that takes one text. A sentence may hold a comma or a semicolon, but a tool's name may not."""
        if list_in(text):
            return True
        if self.spec.type.needs == "tools":
            return bool(_SEPARATED.search(text.strip()))
        return self.spec.negate and bool(_NAMES.fullmatch(text.strip()))

    def _items_in(self, value: Any, row: Columns) -> list[Any]:
        """The value's cells, with each one that spells a list replaced by its items."""
        items = []
        for cell in as_list(value):
            if not isinstance(cell, str):
                items.append(cell)
            elif (inner := list_in(cell)) is not None:
                items += inner
            else:
                items.append(cell)
                is_whole_cell = cell is value or any(cell == row.get(column) for column in self._expected.columns)
                if is_whole_cell and _SEPARATED.search(cell.strip()):  # an item of a list is one text for certain
                    self._object_to_list('For a list, write ["a", "b"], and for one text ["a, b"]')
        return items

    def _object_to_list(self, advice: str) -> None:
        """A ban would pass on every reply, so it is refused. Any other check would fail, and so show the mistake."""
        columns = listed(sorted(self._expected.columns))
        cause = f"a cell of {columns} looks like a list, but is read as one text"
        if self.spec.negate or self.spec.at_most is not None:
            raise Mistake(self.location, f"{self._prefix}{cause}", advice)
        self.warnings[f"{cause}. {advice}"] = None


class TurnPattern:
    """A turn whose message may be a template. Without `send`, the message is the row's input column."""

    def __init__(
        self,
        send: str | None,
        attach: Sequence[str],
        tool_results: dict[str, Any],
        checks: Sequence[CheckPattern],
        at: Location,
    ) -> None:
        self.checks = checks
        self.attaches = bool(attach)
        self.definition: list[object] = [send, tool_results, [check.definition for check in checks]]
        if attach:  # only then, so that other cases keep their digests
            self.definition.append(list(attach))
        self._attach_location = (*at, "attach")
        try:
            self._attach = AttachPattern(attach)
        except ValueError as error:
            raise Mistake.from_error(self._attach_location, error) from None
        key = "dataset" if send is None else "send"
        self._location = (*at, key)
        try:
            self._send = None if send is None else Template(send)
            self._tool_results = Template(tool_results)
        except ValueError as error:
            raise Mistake.from_error(self._location, error) from None

    @property
    def columns(self) -> set[str]:
        """The columns that it sends."""
        columns = self._tool_results.columns | self._attach.columns
        if self._send:
            columns |= self._send.columns
        return columns

    def refuse_lost_files(self, dataset: Dataset | None, *, is_sample: bool) -> None:
        if problem := why_files_are_lost(self._attach.columns, self._attach.paths, dataset, is_sample=is_sample):
            raise Mistake(self._attach_location, problem.cause, problem.advice)

    def with_input_column(self, columns: set[str], row: Columns) -> set[str]:
        """The columns, and the one that holds this row's message if there is no `send`."""
        if self._send:
            return columns
        return columns | {self._input_column(row)}

    def _input_column(self, row: Columns) -> str:
        for name in INPUT_COLUMNS:
            if name in row:
                return name
        cause = f"no column is named `input`, `query` or `question` (found {listed(row)})"
        raise Mistake(self._location, cause, 'Add a header row, or name the message with `send: "{{ column }}"`')

    def fill(self, row: Columns, finder: FileFinder, *, from_dataset: bool) -> tuple[str | None, list[Step]]:
        """The row's system prompt, and one step or, for a cell that holds a conversation, several.

        The files of `attach` go with the first.
        """
        try:
            attached = [finder.at(path, row) for path in self._attach.paths(row)]
        except ValueError as error:
            raise Mistake.from_error(self._attach_location, error) from None
        try:
            message = self._send.render(row) if self._send else row[self._input_column(row)]
            if attached and is_blank(message):
                message = ""
            elif from_dataset and is_blank(message):
                raise Mistake(self._location, "the message to send is empty", "Fill in its column, or remove the row")
            prompt = prompt_of(message)
            files = {index: tuple(map(finder.of_part, parts)) for index, parts in prompt.files.items()}
            tool_results = self._tool_results.render(row)
        except ValueError as error:
            raise Mistake.from_error(self._location, error) from None
        files[0] = (*files.get(0, ()), *attached)
        *earlier, last = prompt.messages
        steps = [Step(text, (), tool_results, files.get(index, ())) for index, text in enumerate(earlier)]
        checks = [check.fill(row) for check in self.checks]
        steps.append(Step(last, tuple(checks), tool_results, files.get(len(earlier), ())))
        return prompt.system, steps
