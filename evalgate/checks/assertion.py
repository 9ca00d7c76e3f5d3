"""An assertion as users write it: one check, with its modifiers beside it."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from pydantic import Field, create_model, field_validator, model_validator

from evalgate.checks.catalog import CHECK_TYPES
from evalgate.checks.check import CheckType, Need, Scale
from evalgate.checks.text import compile_regex
from evalgate.config.file_model import FileModel, Name, Share, Typed
from evalgate.config.jsonpath import JsonPath

_ALWAYS = {"soft", "negate", "name", "scope"}
BareName = Literal["succeeded", "grounded", "relevant", "refuses"]  # these need no value


def _modifiers_of(check_type: CheckType) -> set[str]:
    modifiers = {*_ALWAYS, *check_type.modifiers}
    if check_type.scale:
        modifiers |= {"at_least", "at_most"}
    if "extract" in check_type.modifiers and check_type.grader == "local":  # it reads text
        modifiers |= {"of", "tool"}
    return modifiers


if TYPE_CHECKING:
    _CheckKeys = FileModel
else:
    _keys = {
        name: (check_type.written_as, Field(None, description=check_type.help))
        for name, check_type in CHECK_TYPES.items()
    }
    _CheckKeys = create_model("CheckKeys", __base__=FileModel, **_keys)


class Assertion(_CheckKeys):
    soft: bool = Field(False, description="Report a miss, but fail the gate only under `strict`.")
    negate: bool = Field(False, alias="not", description="Pass where the check would fail.")
    name: Name | None = Field(None, description="The score's name, for thresholds and reports.")
    scope: Literal["turn", "conversation"] = Field("turn", description="What the check looks at.")
    at_least: float | None = Field(None, description="The lowest score or count that passes.")
    at_most: float | None = Field(None, description="The highest score or count that passes.")
    ignore_case: bool = False
    extract: Name | None = Field(None, description="Check the first group of this regex's last match.")
    json_path: JsonPath | None = Field(None, description="Check this part of a JSON reply.")
    of: Literal["reply", "context", "tool_results", "arguments"] = Field("reply", description="The text to check.")
    tool: Name | None = Field(None, description="With `of`: only this tool's calls.")
    order: Literal["in_order", "exact", "any"] = Field("in_order", description="How `tool_sequence` must match.")
    tolerance: float | None = Field(None, ge=0, description="How far off `number` may be.")
    arguments: Typed[dict[str, Any] | str | None] = Field(
        None, alias="with", description="Arguments that the call must include, or an evaluator's parameters."
    )
    choices: dict[str, Share] | None = Field(None, min_length=2, description="A score for each of the judge's choices.")
    inputs: Typed[dict[str, Any] | None] = Field(None, description="A Foundry evaluator's inputs.")

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, value: Any) -> Any:
        if value in get_args(BareName):
            return {str(value): True}
        return value

    @field_validator("extract")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        if pattern:
            compile_regex(pattern)
        return pattern

    @model_validator(mode="after")
    def _one_check(self) -> Self:
        kinds = [kind for kind in CHECK_TYPES if kind in self.model_fields_set]
        if not kinds:
            raise ValueError(f"this assertion names no check. Add one of {', '.join(CHECK_TYPES)}")
        if len(kinds) > 1:
            raise ValueError(f"`{kinds[0]}` and `{kinds[1]}` share one assertion. Start each with its own `-`")
        if strays := self.model_fields_set - {self.kind} - _modifiers_of(self.type):
            stray = min(strays)
            takers = ", ".join(kind for kind, check_type in CHECK_TYPES.items() if stray in _modifiers_of(check_type))
            key = Assertion.model_fields[stray].alias or stray
            raise ValueError(f"`{key}` means nothing for `{self.kind}`. Remove it; it goes with {takers}")
        if self.tool and not self.reads_calls:
            raise ValueError(
                "`tool` says whose arguments or results to check. Add `of: arguments` or `of: tool_results`"
            )
        check_bounds(self.kind, self.type.scale, self.at_least, self.at_most, soft=self.soft)
        return self

    @cached_property
    def kind(self) -> str:
        return next(kind for kind in CHECK_TYPES if kind in self.model_fields_set)

    @cached_property
    def type(self) -> CheckType:
        return CHECK_TYPES[self.kind]

    @property
    def reads_calls(self) -> bool:
        return self.of in ("tool_results", "arguments")

    @property
    def needs(self) -> Need | None:
        return "tools" if self.reads_calls else self.type.needs

    @property
    def bounded(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    @property
    def is_ban(self) -> bool:
        """Whether it says what must not happen: a text or tool check with `not`, or `only_tools`."""
        if self.type.grader != "local" or self.bounded:
            return False
        if self.type.is_ban:
            return not self.negate
        return self.negate and ("extract" in self.type.modifiers or self.type.detects_near_misses)

    @property
    def allows_none(self) -> bool:
        """Whether it fails on any one thing that it finds."""
        return self.is_ban or (self.at_most == 0 and not self.negate)

    @property
    def score_name(self) -> str:
        if self.name:
            return self.name
        written = getattr(self, self.kind)
        if self.type.score_name and written:
            return self.type.score_name(written)
        return self.kind


def within(measure: float, least: float | None, most: float | None) -> bool:
    return (least is None or measure >= least) and (most is None or measure <= most)


def bounds_in_words(least: float | None, most: float | None) -> list[str]:
    words = []
    if least is not None:
        words.append(f"at least {least:g}")
    if most is not None:
        words.append(f"at most {most:g}")
    return words


def check_bounds(
    name: str,
    scale: Scale | None,
    least: float | None,
    most: float | None,
    *,
    soft: bool,
    soft_syntax: str = "soft: true",
) -> None:
    """Raises ValueError for bounds that nothing can meet, or that a check which is not soft cannot miss."""
    if scale == "own" or (least, most) == (None, None):
        return
    if least is not None and most is not None and least > most:
        raise ValueError(f"`at_least: {least:g}` is above `at_most: {most:g}`, so nothing can pass. Swap them")
    is_share = scale != "count"
    measure = "a score from 0 to 1" if is_share else "a count"
    floor = least or 0
    floor_too_high = is_share and floor > 1
    ceiling_too_low = most is not None and most < 0
    if floor_too_high or ceiling_too_low:
        raise ValueError(f"`{name}` gives {measure}, so nothing can pass this bound. Choose one on that scale")
    has_no_ceiling = most is None or (is_share and most >= 1)
    if floor <= 0 and has_no_ceiling and not soft:
        raise ValueError(f"`{name}` gives {measure}, so this bound cannot fail. Tighten it, or add `{soft_syntax}`")
