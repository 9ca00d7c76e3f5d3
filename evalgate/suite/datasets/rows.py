"""What every dataset format is read into."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evalgate.checks.spec import Assertion
from evalgate.model import Lineage


@dataclass(frozen=True, slots=True)
class Row:
    values: dict[str, Any]
    number: int  # as the user's editor counts it
    assertions: tuple[Assertion, ...] = ()  # the row's own; data, so never rendered


@dataclass(frozen=True)
class Dataset:
    rows: Sequence[Row]
    lineage: Lineage
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Prompt:
    """What a cell asks the agent."""

    messages: tuple[str, ...]  # the user's, one a turn
    system: str | None = None
