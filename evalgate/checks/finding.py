"""What a check found, before `not` and the bounds are applied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from evalgate.checks.spec import Check
from evalgate.model import Turn, Usage
from evalgate.values import as_text, is_blank


@dataclass(frozen=True, slots=True)
class Finding:
    holds: bool
    measure: float | None = None  # what `at_least` and `at_most` bound
    score: float | None = None  # a judge's; other checks score 1 or 0
    actual: str | None = None
    reason: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None


@dataclass(frozen=True, slots=True)
class Subject:
    """What a check looks at: the turns in its scope, and the part of their reply that it picked."""

    turns: Sequence[Turn]
    value: Any
    is_json: bool = False  # picked by `json_path`, so already parsed

    @property
    def text(self) -> str:
        return as_text(self.value)


class Ungradable(Exception):
    """The evidence that a check needs is missing. Neither the check nor its `not` may pass."""


@dataclass(frozen=True)
class Kind:
    prepare: Callable[[Any], Any]  # validates the expected value; raises ValueError
    describe: Callable[[Check], str]  # completes "expected ..."
    test: Callable[[Check, Subject], Finding]
    needs: Literal["tools", "usage", "cost"] | None = None


def one_text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise ValueError("it takes one text, but was given several values. For a list, use `contains_any`")
    return as_text(value)


def several_texts(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    if not items or any(map(is_blank, items)):
        raise ValueError("the list is empty or has an empty item, which any reply would match. Fill it in")
    return tuple(map(as_text, items))


def quoted(*texts: str) -> str:
    return ", ".join(f'"{text}"' for text in texts)
