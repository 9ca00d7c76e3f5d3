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

EvalFunction = Callable[[Conversation], Awaitable[None]]


@dataclass(frozen=True, eq=False)
class Declared:
    function: EvalFunction
    settings: EvalSettings


# While a file loads: every eval that is declared, whether or not a name keeps it.
DECLARED: ContextVar[list[Declared]] = ContextVar("DECLARED")


@overload
def case(function: EvalFunction, /) -> Declared: ...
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
) -> Callable[[EvalFunction], Declared]: ...
def case(function: EvalFunction | None = None, /, **settings: Any) -> Declared | Callable[[EvalFunction], Declared]:
    """Declare an eval. The settings are those of a YAML eval; `dataset` is relative to the eval's file."""
    settings |= {key: fspath(value) for key, value in settings.items() if isinstance(value, PathLike)}

    def declare(function: EvalFunction) -> Declared:
        if not inspect.iscoroutinefunction(function):
            raise TypeError("@case takes an `async def` with one parameter, the Conversation")
        try:
            validated = EvalSettings.model_validate({"description": inspect.getdoc(function)} | settings)
        except ValidationError as error:
            details = error.errors()[0]
            raise ValueError(f"@case({details['loc'][0]}=...): {details['msg']}") from None
        declared = Declared(function, validated)
        DECLARED.get([]).append(declared)
        return declared

    if function is None:
        return declare
    return declare(function)
