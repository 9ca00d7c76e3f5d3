"""What both translators need: the other tool's values, checked, and their lines kept for our own messages."""

import json
import re
from collections.abc import Collection
from typing import Any, TypeVar

from evalgate.base.errors import UsageError
from evalgate.base.text import listed
from evalgate.config.yaml_source import Document, Location

_T = TypeVar("_T", str, list[Any], dict[str, Any])
_KINDS = {str: "text", list: "a list", dict: "a mapping"}
ASSERT: Location = ("evals", 0, "assert")


class Translation:
    def __init__(self, source: Document) -> None:
        self.source = source
        self._lines: dict[Location, int] = {}
        self._notes = list(source.notes)

    def get(self, kind: type[_T], *location: str | int) -> _T:
        """The value at this place, or an empty one if it is absent. Raises UsageError if it is of another kind."""
        value = self.source.value
        for key in location:
            if isinstance(key, int):
                value = value[key]
            elif value:
                value = value.get(key)
            else:
                return kind()
        if value is not None and not isinstance(value, kind):
            raise self.refusal(location, f"`{location[-1]}` must be {_KINDS[kind]}", "Correct it")
        return value or kind()

    def refusal(self, location: Location, cause: str, advice: str | None = None) -> UsageError:
        return UsageError(cause, advice, where=self.source.where(location))

    def note(self, location: Location, message: str) -> None:
        self._notes.append(f"{self.source.where(location)}: {message}")

    def note_unread(self, known: Collection[str], *location: str) -> None:
        unread = [key for key in self.get(dict, *location) if key not in known]
        if unread:
            self.note((*location, unread[0]), f"evalgate does not act on {listed(unread)}.")

    def stands_for(self, ours: Location, theirs: Location) -> None:
        """Makes a message about this place in our config point at that line of the other tool's file."""
        self._lines[ours] = self.source.line(theirs)

    def document(self, config: dict[str, Any]) -> Document:
        source = self.source
        return Document(source.path, config, self._lines, source.doubts, self._notes, imported=True)


def evaluator_name(written: str) -> str:
    """`F1ScoreEvaluator`, a class of Azure's library, is the service's `builtin.f1_score`."""
    if not re.fullmatch(r"[A-Z][A-Za-z0-9]*Evaluator", written):
        return written
    return "builtin." + re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", written.removesuffix("Evaluator")).lower()


def column(name: str) -> str:
    """The template for a column's value."""
    return f"{{{{ row[{json.dumps(name)}] }}}}"
