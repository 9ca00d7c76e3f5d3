"""What a check is: its type, what it looks at, and what it finds."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator

from evalgate.base.frozen import frozen
from evalgate.base.json_values import as_text, is_blank
from evalgate.base.records import Turn, Usage
from evalgate.config.file_model import Plain, typed

if TYPE_CHECKING:
    from evalgate.checks.assertion import Assertion
    from evalgate.checks.judged import Rubric

GraderName = Literal["local", "judge", "evaluator", "embeddings", "code"]
Need = Literal["tools", "usage", "cost"]
Scale = Literal["count", "share", "own"]
PASS_MARK = 0.5  # of a score from 0 to 1
PICKS = frozenset({"extract", "json_path", "ignore_case"})  # the modifiers of a check that reads the reply


@frozen(slots=True)
class Check:
    """An assertion with one case's values filled in."""

    spec: "Assertion"
    expected: Any
    arguments: dict[str, Any] | None = None
    inputs: dict[str, Any] | None = None
    line: int | None = None
    id: str = ""  # as in its results
    on_every_turn: bool = False  # a ban that holds for each turn up to its own
    loose: bool = False  # take look-alike characters, types and encodings for the same


@frozen(slots=True)
class Finding:
    """What a check found, before `not` and the bounds are applied."""

    holds: bool
    measure: float | None = None  # what `at_least` and `at_most` bound
    score: float | None = None  # a judge's; other checks score 1 or 0
    actual: str | None = None
    reason: str | None = None
    usage: Usage | None = None
    tools: tuple[str, ...] = ()  # whose calls it found, or found to be none of those allowed
    reads_tools: bool = False  # the team's function looked at the calls
    near: "Finding | None" = None  # what a loose reading finds, if that is more


@frozen(slots=True)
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


def require_whole_traces(turns: Iterable[Turn]) -> None:
    for turn in turns:
        if turn.trace_gap:
            raise Ungradable(turn.trace_gap)


def as_list(value: Any) -> list[Any]:
    """A list as it is, and any other value as a list of one."""
    return value if isinstance(value, list) else [value]


def one_text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise ValueError("it takes one text, but was given several values. For a list, use `contains_any`")
    return as_text(value)


def several_texts(value: Any) -> tuple[str, ...]:
    items = as_list(value)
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


@frozen
class CheckType:
    """One type of check. YAML, Python, validation and the editor's schema all read it here, and never its name."""

    name: str
    help: str
    describe: Callable[[Check], str]  # completes "expected ..."

    # How it is graded.
    test: Test | None = None  # for the local grader
    rubric: "Callable[[Check], Rubric] | None" = None  # for the judge
    grader: GraderName = "local"
    without_model: str = "there is no judge. Add `judge: {url: ..., model: ...}`"  # why it cannot be graded locally
    needs: Need | None = None  # what the target must report
    columns: tuple[str, ...] = ()  # those that it reads without being told to
    detects_near_misses: bool = False  # it is also tested loosely, so that a look-alike cannot slip past its `not`
    # The value of `Finding.holds` that no later turn can undo: a text that was found stays found (True), and a budget
    # that was exceeded stays exceeded (False). None if later turns can undo either.
    irreversible_finding: bool | None = None
    is_reversible: Callable[[Check], bool] = lambda check: False  # whether this check is an exception to the above

    # How it is written.
    written_as: Any = str | None  # the type of its value in YAML
    prepare: Callable[[Any], Any] = one_text  # validates the expected value; raises ValueError
    validate: Callable[["Assertion", Any], None] = lambda spec, expected: None  # that value against its modifiers
    warnings: Callable[[Any], Iterable[str]] = (
        lambda expected: ()
    )  # about a prepared value that is valid but suspicious
    takes_list: bool = False
    warns_of_lists: bool = False  # if it takes one text, a cell that holds a list is probably a mistake
    may_name_file: bool = False  # a plain text as its value is the path of a file that holds the value
    modifiers: Set[str] = frozenset()  # beyond the bounds, and those that every check takes
    scale: Scale | None = None  # of what the bounds measure; None if it takes no bounds

    # What its result means.
    score_name: Callable[[str], str] | None = None  # from its value; by default, the type's name
    expected_arguments: Callable[[Check], Any] = lambda check: None  # of tool calls, stored apart from `describe`
    compares_whole: bool = False  # the expected value is all of the reply, and not a part of it
    is_ban: bool = False  # even without `not`
    is_limit: bool = False  # it bounds what the agent may do, so an answer need not be right to pass it
    bounds_latency: bool = False  # it limits the seconds that a turn takes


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
# The traits of a check that looks for literal text.
SEARCHES: Mapping[str, Any] = {
    "modifiers": PICKS,
    "irreversible_finding": True,
    "detects_near_misses": True,
    "warns_of_lists": True,
}
