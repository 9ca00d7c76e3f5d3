"""What an eval takes from each row beside its messages and checks: traits, a history and a simulated user."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from evalgate.base.json_values import as_text, is_blank, parse_json
from evalgate.base.records import RowTraits
from evalgate.base.text import clip
from evalgate.config.columns import WHOLE_ROW, Columns
from evalgate.config.templates import Template, is_template
from evalgate.datasets.rows import Dataset
from evalgate.suite.patterns import list_in
from evalgate.suite.schema import EvalSettings, SimulateConfig
from evalgate.targets.agent import Simulation

_ROLES = ("system", "developer", "user", "assistant", "tool")
_FALSE = ("", "false", "no", "n", "off", "-", "0", "0.0", "falsch", "faux", "falso")  # the last three are Excel's
_LONGEST_DESCRIPTION = 300


class RowPattern:
    """Raises ValueError for a template that cannot work."""

    def __init__(
        self,
        own: EvalSettings,
        dataset: Dataset | None,
        skip: str | None = None,
        simulate: SimulateConfig | None = None,
    ) -> None:
        self._dataset, self._simulate = dataset, simulate
        self._tags = [self._checked(tag, "tags") for tag in own.tags if is_template(tag)]
        self._critical = self._checked(own.critical, "critical") if is_template(own.critical) else None
        self._skip = self._checked(skip, "skip") if is_template(skip) else None
        self._description = None
        with suppress(ValueError):  # then its braces are only text
            self._description = self._checked(own.description, "description") if is_template(own.description) else None
        self._history = Template(own.history)
        self._user = Template(simulate and [simulate.goal, simulate.persona])
        # Empty for an eval that has neither, so that its cases keep their digests.
        self.definition = [own.history, simulate and simulate.model_dump()] if own.history or simulate else []

    def _checked(self, source: object, key: str) -> Template:
        """A misspelt column would read as blank in every row."""
        template, rows = Template(source), self._dataset.rows if self._dataset else ()
        for name in template.columns - {WHOLE_ROW}:
            if not any(name in Columns(row.values) for row in rows):
                raise ValueError(f"`{key}` names the column `{name}`, which no row has. Correct it, or add `dataset`")
        return template

    @property
    def describes_rows(self) -> bool:
        return self._description is not None

    @property
    def sent_columns(self) -> set[str]:
        return self._history.columns | self._user.columns

    def trait_columns(self, *, with_description: bool) -> set[str]:
        templates = (*self._tags, self._critical, self._skip, self._description if with_description else None)
        return {name for template in templates if template for name in template.columns}

    def fill(self, row: Columns) -> dict[str, Any]:
        """The fields of its case."""
        tags = tuple(dict.fromkeys(tag for template in self._tags for tag in _tags_in(_rendered(template, row))))
        described = " ".join(as_text(self._described(row) or "").split())
        critical, skip = _is_true(_rendered(self._critical, row)), _rendered(self._skip, row)
        traits = RowTraits(tags=tags, critical=critical, description=clip(described, _LONGEST_DESCRIPTION) or None)
        return {
            "traits": traits if tags or critical or described else None,
            "skip": as_text(skip) if _is_true(skip) else None,
            "history": _messages(_rendered(self._history, row)),
            "simulation": self._simulate and self._simulation(row, self._simulate.max_turns),
        }

    def _described(self, row: Columns) -> Any:
        with suppress(ValueError):
            return _rendered(self._description, row)
        return None

    def _simulation(self, row: Columns, max_turns: int) -> Simulation:
        goal, persona = _rendered(self._user, row)
        if is_blank(goal):
            raise ValueError("the simulated user's goal is empty. Fill it in")
        return Simulation(as_text(goal), None if is_blank(persona) else as_text(persona), max_turns)


def _rendered(template: Template | None, row: Columns) -> Any:
    """In JSON lines a row may leave out what is blank."""
    if template is None:
        return None
    absent = {name: None for name in template.columns if name not in row and name != WHOLE_ROW}
    return template.render(Columns({**row, **absent}) if absent else row)


def _is_true(cell: Any) -> bool:
    return bool(cell) and as_text(cell).strip().lower() not in _FALSE


def _tags_in(cell: Any) -> Iterator[str]:
    items = cell if isinstance(cell, list) else list_in(text := as_text(cell or "")) or re.split(r"[,;|\n]", text)
    return filter(None, (" ".join(as_text(item).split()) for item in items if item not in (None, "[]")))


def _messages(value: Any) -> Sequence[dict[str, Any]]:
    if is_blank(value):
        return ()
    with suppress(ValueError):
        value = parse_json(value) if isinstance(value, str) else value
    if not (isinstance(value, list) and all(isinstance(each, dict) and each.get("role") in _ROLES for each in value)):
        raise ValueError(
            "`history` is not a list of messages. Give each a `role`, such as user or assistant, and `content`"
        )
    if any("content" not in each and "tool_calls" not in each for each in value):
        raise ValueError("a message of `history` has no `content`. Fill it in")
    # A bare 42 in YAML is still what somebody said.
    return [
        each | {"content": as_text(said)} if isinstance(said := each.get("content"), int | float) else each
        for each in value
    ]
