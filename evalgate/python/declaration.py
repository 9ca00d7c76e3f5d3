"""`@case`."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any, overload

from pydantic import ValidationError

from evalgate.python.conversation import Conversation
from evalgate.suite.schema import EvalSettings

Script = Callable[[Conversation], Awaitable[None]]


@dataclass(frozen=True, eq=False)
class Declared:
    script: Script
    settings: EvalSettings


# While a file loads: every eval that is declared, whether or not a name keeps it.
DECLARED: ContextVar[list[Declared]] = ContextVar("DECLARED")


@overload
def case(script: Script, /) -> Declared: ...
@overload
def case(
    *,
    description: str | None = ...,
    tags: str | Sequence[str] = ...,
    target: str | Sequence[str] = ...,
    timeout: float | None = ...,
    dataset: str | PathLike[str] | Mapping[str, Any] | None = ...,
    labels: str | PathLike[str] | Mapping[str, Any] | None = ...,
    history: Sequence[Mapping[str, Any]] | str | None = ...,
    setup: str | None = ...,
    teardown: str | None = ...,
    critical: bool | str = ...,
    repeats: int | None = ...,
    retries: int | None = ...,
    min_passes: int | None = ...,
    known_failure: str | None = ...,
) -> Callable[[Script], Declared]: ...
def case(script: Script | None = None, /, **given: Any) -> Declared | Callable[[Script], Declared]:
    """Declare an eval. The settings are those of a YAML eval; `dataset` is relative to the eval's file."""
    given |= {key: fspath(value) for key, value in given.items() if isinstance(value, PathLike)}

    def declare(script: Script) -> Declared:
        if not inspect.iscoroutinefunction(script):
            raise TypeError("@case takes an `async def` with one parameter, the Conversation")
        try:
            declared = Declared(script, EvalSettings.model_validate({"description": inspect.getdoc(script)} | given))
        except ValidationError as error:
            found = error.errors()[0]
            raise ValueError(f"@case({found['loc'][0]}=...): {found['msg']}") from None
        DECLARED.get([]).append(declared)
        return declared

    return declare if script is None else declare(script)
