"""What a check is: its type, what it looks at, and what it finds."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator

from evalgate.base.json_values import as_text, is_blank
from evalgate.base.records import Turn, Usage
from evalgate.config.columns import Columns
from evalgate.config.file_model import Plain, typed

if TYPE_CHECKING:
    from evalgate.checks.assertion import Assertion
    from evalgate.checks.judged import Rubric

GraderName = Literal["local", "judge", "evaluator", "embeddings", "code"]
Need = Literal["tools", "usage", "cost"]
Scale = Literal["count", "share", "own"]
PASS_MARK = 0.5  # of a score from 0 to 1
PICKS = frozenset({"extract", "json_path", "ignore_case"})  # the modifiers of a check that reads the reply


@dataclass(frozen=True, slots=True)
class Check:
    """An assertion with one case's values filled in."""

    spec: "Assertion"
    expected: Any
    arguments: dict[str, Any] | None = None
    inputs: dict[str, Any] | None = None
    line: int | None = None
    loose: bool = False  # take look-alike characters, types and encodings for the same


@dataclass(frozen=True, slots=True)
class Transcript:
    """All that a grader may see of one try."""

    turns: Sequence[Turn]
    row: Columns
    system: str | None = None
    broken_off: Sequence[Sequence[Turn]] = ()  # tries of the same trial that did not reach their end
    history: Sequence[Mapping[str, Any]] = ()  # messages that stood before the first turn


@dataclass(frozen=True, slots=True)
class Finding:
    """What a check found, before `not` and the bounds are applied."""

    holds: bool
    measure: float | None = None  # what `at_least` and `at_most` bound
    score: float | None = None  # a judge's; other checks score 1 or 0
    actual: str | None = None
    reason: str | None = None
    usage: Usage | None = None
    near: "Finding | None" = None  # what a loose reading finds, if that is more


@dataclass(frozen=True, slots=True)
class Subject:
    """What a check looks at: the turns in its scope, and the part of their reply that it picked."""

    turns: Sequence[Turn]
    value: Any
    is_json: bool = False  # picked by `json_path`, so already parsed
    parts: Sequence[Any] | None = None  # with `of`: the context, or each call's arguments or result

    @property
    def text(self) -> str:
        return as_text(self.value)


class Ungradable(Exception):
    """The evidence that a check needs is missing. Neither the check nor its `not` may pass."""


class Missed(Exception):
    """The reply does not have the part or the form that a check reads. The check fails, and so does its `not`."""


def one_text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise ValueError("it takes one text, but was given several values. For a list, use `contains_any`")
    return as_text(value)


def several_texts(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    if not items or any(map(is_blank, items)):
        raise ValueError("the list is empty or has an empty item, which any reply would match. Fill it in")
    return tuple(map(as_text, items))


def switched_on(value: Any) -> bool:
    if not value:
        raise ValueError("it takes no value. For the opposite, write `true` and add `not: true`")
    return True


def quoted(*texts: str) -> str:
    return ", ".join(f'"{text}"' for text in texts)


Test = Callable[[Check, Subject], Finding]


@dataclass(frozen=True)
class CheckType:
    """All that there is to know of one check. YAML, Python, validation and the editor's schema read it here."""

    name: str
    help: str
    describe: Callable[[Check], str]  # completes "expected ..."
    test: Test | None = None  # for the local grader
    rubric: "Callable[[Check], Rubric] | None" = None  # for the judge
    grader: GraderName = "local"
    written_as: Any = str | None  # the type of its value in YAML
    prepare: Callable[[Any], Any] = one_text  # validates the expected value; raises ValueError
    takes_list: bool = False
    modifiers: Set[str] = frozenset()  # beyond the bounds, and those that every check takes
    scale: Scale | None = None  # of what the bounds measure; null: it takes none
    needs: Need | None = None  # what the target must report
    lasts: bool | None = None  # the finding that no later turn can undo, if there is one
    loosens: bool = False  # it compares, so a near miss must not pass for a miss
    doubts: Callable[[Any], Iterable[str]] = lambda expected: ()  # warnings of a prepared value
    columns: tuple[str, ...] = ()  # those that it reads without being told to
    score_name: Callable[[str], str] | None = None  # from its value; by default, the type's name


def local_check(describe: Callable[[Check], str], **traits: Any) -> Callable[[Test], CheckType]:
    """Declares a check that the function below it grades. It takes that function's name, and its docstring as help."""
    return lambda test: CheckType(test.__name__, test.__doc__ or "", describe, test, **traits)


def _not_a_bare_list(value: Any) -> Any:
    if isinstance(value, Plain) and ", " in value:
        raise ValueError(f"`{value}` is one text. For a list, write `[{value}]`; otherwise put it in quotes")
    return value


AnyJson = Annotated[Any, BeforeValidator(typed)]
NOT_A_BARE_LIST = BeforeValidator(_not_a_bare_list)
TextList = Annotated[list[str] | str | None, NOT_A_BARE_LIST]
TAKES_LIST: Mapping[str, Any] = {"written_as": TextList, "prepare": several_texts, "takes_list": True}
SEARCHES: Mapping[str, Any] = {"modifiers": PICKS, "lasts": True, "loosens": True}  # a check that looks for text
