"""What an eval takes from each row beside its messages and checks: traits, a history and a simulated user."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evalgate.base.attachments import Files
from evalgate.base.json_values import as_text, is_blank, parse_json
from evalgate.base.lists import list_in
from evalgate.base.manifest import RowTraits
from evalgate.base.text import clip
from evalgate.config.columns import WHOLE_ROW, Columns
from evalgate.config.templates import Template, is_template
from evalgate.datasets.prompts import text_and_files
from evalgate.datasets.rows import Dataset
from evalgate.suite.attachments import FileFinder
from evalgate.suite.schema import EvalSettings, SimulateConfig
from evalgate.targets.agent import Simulation

_ROLES = ("system", "developer", "user", "assistant", "tool")
_FALSE = ("", "false", "no", "n", "off", "-", "0", "0.0", "falsch", "faux", "falso")  # the last three are Excel's
_LONGEST_DESCRIPTION = 300


class RowPattern:
    """Raises ValueError for a template that cannot work."""

    def __init__(
        self,
        settings: EvalSettings,
        dataset: Dataset | None,
        skip: str | None = None,
        simulate: SimulateConfig | None = None,
    ) -> None:
        self._rows = dataset.rows if dataset else ()
        self._tags = [self._compile(tag, "tags") for tag in settings.tags if is_template(tag)]
        self._critical = self._compile_if_template(settings.critical, "critical")
        self._known_failure = self._compile_if_template(settings.known_failure, "known_failure")
        self._skip = self._compile_if_template(skip, "skip")
        try:
            self._description = self._compile_if_template(settings.description, "description")
        except ValueError:  # then its braces are only text
            self._description = None
        self._history = Template(settings.history) if settings.history is not None else None

        self._simulate = simulate
        self._user = None
        # Empty for an eval with neither a history nor a simulated user, so that its cases keep their digests.
        self.definition: list[object] = []
        if simulate:
            self._user = Template([simulate.goal, simulate.persona])
            self.definition = [settings.history, simulate.model_dump()]
        elif settings.history:
            self.definition = [settings.history, None]

    def _compile_if_template(self, source: object, key: str) -> Template | None:
        if not is_template(source):
            return None
        return self._compile(source, key)

    def _compile(self, source: object, key: str) -> Template:
        """Refuses a column that no row has: a misspelt one would read as blank in every row."""
        template = Template(source)
        for name in template.columns - {WHOLE_ROW}:
            if not any(name in Columns(row.values) for row in self._rows):
                raise ValueError(f"`{key}` names the column `{name}`, which no row has. Correct it, or add `dataset`")
        return template

    @property
    def describes_rows(self) -> bool:
        return self._description is not None

    @property
    def sent_columns(self) -> set[str]:
        return _columns_of([self._history, self._user])

    def trait_columns(self, *, with_description: bool) -> set[str]:
        templates = [*self._tags, self._critical, self._known_failure, self._skip]
        if with_description:
            templates.append(self._description)
        return _columns_of(templates)

    def fill(self, row: Columns, finder: FileFinder) -> dict[str, Any]:
        """The fields of the row's case, apart from those that keep their defaults."""
        fields: dict[str, Any] = {}
        if self._tags or self._critical or self._known_failure or self._description:
            fields["traits"] = self._traits(row)
        if self._skip:
            reason = _render(self._skip, row)
            if _is_true(reason):
                fields["skip"] = as_text(reason)
        if self._history:
            fields["history"], fields["history_files"] = _without_files(_messages(_render(self._history, row)), finder)
        if self._simulate:
            fields["simulation"] = self._simulation(row, self._simulate.max_turns)
        return fields

    def _traits(self, row: Columns) -> RowTraits | None:
        tags = []
        for template in self._tags:
            tags += _tags_in(_render(template, row))
        description = self._describe(row)
        critical = _is_true(_render(self._critical, row))
        known_failure = None
        reason = _render(self._known_failure, row)
        if _is_true(reason):
            known_failure = clip(_one_line(reason), _LONGEST_DESCRIPTION)
        if not (tags or critical or description or known_failure):
            return None
        unique_tags = tuple(dict.fromkeys(tags))
        return RowTraits(tags=unique_tags, critical=critical, description=description, known_failure=known_failure)

    def _describe(self, row: Columns) -> str | None:
        try:
            description = _render(self._description, row)
        except ValueError:
            return None
        return clip(_one_line(description or ""), _LONGEST_DESCRIPTION) or None

    def _simulation(self, row: Columns, max_turns: int) -> Simulation:
        goal, persona = _render(self._user, row)
        if is_blank(goal):
            raise ValueError("the simulated user's goal is empty. Fill it in")
        if is_blank(persona):
            return Simulation(as_text(goal), None, max_turns)
        return Simulation(as_text(goal), as_text(persona), max_turns)


def _columns_of(templates: Sequence[Template | None]) -> set[str]:
    columns: set[str] = set()
    for template in templates:
        if template:
            columns |= template.columns
    return columns


def _render(template: Template | None, row: Columns) -> Any:
    """A column that the row lacks counts as blank, since in JSON lines a row may leave out what is blank."""
    if template is None:
        return None
    absent = {name: None for name in template.columns if name not in row and name != WHOLE_ROW}
    if absent:
        row = Columns({**row, **absent})
    return template.render(row)


def _is_true(cell: Any) -> bool:
    return bool(cell) and as_text(cell).strip().lower() not in _FALSE


def _one_line(value: Any) -> str:
    return " ".join(as_text(value).split())


def _tags_in(cell: Any) -> list[str]:
    """A cell holds a list, a list as text, or tags with separators between them."""
    items = cell
    if not isinstance(cell, list):
        text = as_text(cell or "")
        items = list_in(text) or re.split(r"[,;|\n]", text)
    tags = [_one_line(item) for item in items if item not in (None, "[]")]
    return [tag for tag in tags if tag]


def _messages(history: Any) -> Sequence[dict[str, Any]]:
    if is_blank(history):
        return ()
    if isinstance(history, str):
        with suppress(ValueError):
            history = parse_json(history)
    if not (isinstance(history, list) and all(map(_has_role, history))):
        raise ValueError(
            "`history` is not a list of messages. Give each a `role`, such as user or assistant, and `content`"
        )
    messages = []
    for message in history:
        if "content" not in message and "tool_calls" not in message:
            raise ValueError("a message of `history` has no `content`. Fill it in")
        if isinstance(message.get("content"), int | float):  # a bare 42 in YAML is still what somebody said
            message = message | {"content": as_text(message["content"])}
        messages.append(message)
    return messages


def _without_files(
    history: Sequence[dict[str, Any]], finder: FileFinder
) -> tuple[Sequence[dict[str, Any]], dict[int, Files]]:
    """The messages, and by their indexes the files that were taken out of them."""
    messages = list(history)
    files: dict[int, Files] = {}
    for index, message in enumerate(history):
        if message["role"] != "user":
            continue
        try:
            text, parts = text_and_files(message, index + 1)
        except ValueError:  # it is in a form of the protocol's own, and is sent as it is
            continue
        if parts:
            messages[index] = message | {"content": text}
            files[index] = tuple(map(finder.of_part, parts))
    return messages, files


def _has_role(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") in _ROLES
