"""An assertion as users write it: one check, with its modifiers beside it."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from evalgate.filemodel import FileModel, Name, Plain, Share, Typed
from evalgate.jsonpath import JsonPath

_BOUNDS = {"at_least", "at_most"}
_PICKS = {"extract", "json_path", "ignore_case"}
_ALWAYS = {"soft", "negate", "name", "scope"}
# Each check, with the modifiers that make sense for it beyond those that every check takes.
MODIFIERS: dict[str, set[str]] = {
    "contains": _PICKS | _BOUNDS,
    "contains_any": _PICKS | _BOUNDS,
    "contains_all": _PICKS | _BOUNDS,
    "equals": _PICKS,
    "matches": _PICKS | _BOUNDS,
    "number": _PICKS | {"tolerance"},
    "json_schema": _PICKS,
    "succeeded": set(),
    "called_tool": _BOUNDS | {"arguments", "ignore_case"},
    "tool_sequence": {"ignore_case"},
    "max_tool_calls": set(),
    "max_latency_s": set(),
    "max_tokens": set(),
    "max_cost_usd": set(),
    "factuality": _PICKS | _BOUNDS,
    "closed_qa": _PICKS | _BOUNDS,
    "judge": _PICKS | _BOUNDS | {"choices"},
    "foundry": _BOUNDS | {"arguments", "inputs"},
}
JUDGED = frozenset({"factuality", "closed_qa", "judge"})
_Number = float | str | None  # text, for a template
_List = list[str] | str | None


class Assertion(FileModel):
    contains: str | None = Field(None, description="The reply holds this text.")
    contains_any: _List = Field(None, description="The reply holds one of these texts.")
    contains_all: _List = Field(None, description="The reply holds all of these texts.")
    equals: Typed[Any] = Field(None, description="The reply is this text (both trimmed) or JSON value.")
    matches: str | None = Field(None, description="This regular expression is found in the reply.")
    number: Typed[Any] = Field(None, description="The reply is this number.")
    json_schema: Typed[Any] = Field(None, description="The reply is JSON that fits this schema, or schema file.")
    succeeded: bool | None = Field(None, description="The turn ended, and the model was not cut short.")
    called_tool: str | None = Field(None, description="The agent called this tool.")
    tool_sequence: _List = Field(None, description="The agent called these tools in this order.")
    max_tool_calls: _Number = Field(None, description="The most tool calls allowed.")
    max_latency_s: _Number = Field(None, description="The most seconds allowed.")
    max_tokens: _Number = Field(None, description="The most tokens allowed, input and output together.")
    max_cost_usd: _Number = Field(None, description="The highest cost allowed, by the target's `price`.")
    factuality: str | None = Field(None, description="A judge finds the reply consistent with this answer.")
    closed_qa: str | None = Field(None, description="A judge finds that the reply meets this criterion.")
    judge: str | None = Field(None, description="Your own question to the judge; see `choices`.")
    foundry: str | None = Field(None, description="A Foundry evaluator, built-in or custom, by name.")

    soft: bool = Field(False, description="Report a miss, but fail the gate only under `strict`.")
    negate: bool = Field(False, alias="not", description="Pass where the check would fail.")
    name: Name | None = Field(None, description="The score's name, for thresholds and reports.")
    scope: Literal["turn", "conversation"] = Field("turn", description="What the check looks at.")
    at_least: float | None = Field(None, description="The lowest score or count that passes.")
    at_most: float | None = Field(None, description="The highest score or count that passes.")
    ignore_case: bool = False
    extract: Name | None = Field(None, description="Check the first group of this regex's last match.")
    json_path: JsonPath | None = Field(None, description="Check this part of a JSON reply.")
    tolerance: float | None = Field(None, ge=0, description="How far off `number` may be.")
    arguments: Typed[dict[str, Any] | str | None] = Field(
        None, alias="with", description="Arguments that the call must include, or an evaluator's parameters."
    )
    choices: dict[str, Share] | None = Field(None, min_length=2, description="A score for each of the judge's choices.")
    inputs: Typed[dict[str, Any] | None] = Field(None, description="A Foundry evaluator's inputs.")

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, value: Any) -> Any:
        return {"succeeded": True} if value == "succeeded" else value

    @field_validator("contains_any", "contains_all", "tool_sequence", mode="before")
    @classmethod
    def _not_a_bare_list(cls, value: Any) -> Any:
        if isinstance(value, Plain) and ", " in value:
            raise ValueError(f"`{value}` is one text. For a list, write `[{value}]`; otherwise put it in quotes")
        return value

    @field_validator("extract")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        if pattern:
            compile_regex(pattern)
        return pattern

    @model_validator(mode="after")
    def _one_check(self) -> Self:
        kinds = [kind for kind in MODIFIERS if kind in self.model_fields_set]
        if not kinds:
            raise ValueError(f"this assertion names no check. Add one of {', '.join(MODIFIERS)}")
        if len(kinds) > 1:
            raise ValueError(f"`{kinds[0]}` and `{kinds[1]}` share one assertion. Start each with its own `-`")
        for stray in sorted(self.model_fields_set - {self.kind} - _ALWAYS - MODIFIERS[self.kind]):
            takers = ", ".join(kind for kind, allowed in MODIFIERS.items() if stray in allowed)
            key = Assertion.model_fields[stray].alias or stray
            raise ValueError(f"`{key}` means nothing for `{self.kind}`. Remove it; it goes with {takers}")
        self._check_bounds()
        return self

    def _check_bounds(self) -> None:
        least, most = self.at_least, self.at_most
        if self.kind == "foundry" or not self.bounded:  # each evaluator has a scale of its own
            return
        if least is not None and most is not None and least > most:
            raise ValueError(f"`at_least: {least:g}` is above `at_most: {most:g}`, so nothing can pass. Swap them")
        on_shares = self.kind in JUDGED or self.kind == "contains_all"
        scale = "a score from 0 to 1" if on_shares else "a count"
        if (most or 0) < 0 or (on_shares and (least or 0) > 1):
            raise ValueError(f"`{self.kind}` gives {scale}, so nothing can pass this bound. Choose one on that scale")
        if (least or 0) <= 0 and (most is None or (on_shares and most >= 1)) and not self.soft:
            raise ValueError(f"`{self.kind}` gives {scale}, so this bound cannot fail. Tighten it, or add `soft: true`")

    @cached_property
    def kind(self) -> str:
        return next(kind for kind in MODIFIERS if kind in self.model_fields_set)

    @property
    def bounded(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    @property
    def score_name(self) -> str:
        return self.name or (self.foundry or self.kind).removeprefix("builtin.")

    def within_bounds(self, measure: float) -> bool:
        return (self.at_least is None or measure >= self.at_least) and (self.at_most is None or measure <= self.at_most)


@dataclass(frozen=True, slots=True)
class Check:
    """An assertion with one case's values filled in."""

    spec: Assertion
    expected: Any
    arguments: dict[str, Any] | None = None
    inputs: dict[str, Any] | None = None
    line: int | None = None


def compile_regex(pattern: str, ignore_case: bool = False) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"`{pattern}` is not a valid regular expression: {error}. Escape it with `\\`") from None
