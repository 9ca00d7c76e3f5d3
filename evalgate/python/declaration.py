"""`@case`."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any, overload

from pydantic import ValidationError

from evalgate.python.conversation import Conversation
from evalgate.suite.schema import EvalSettings

Script = Callable[[Conversation], Awaitable[None]]


@dataclass(frozen=True)
class Declared:
    script: Script
    settings: EvalSettings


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
    critical: bool = ...,
    repeats: int | None = ...,
    retries: int | None = ...,
) -> Callable[[Script], Declared]: ...
def case(script: Script | None = None, /, **given: Any) -> Declared | Callable[[Script], Declared]:
    """Declare an eval. The settings are those of a YAML eval; `dataset` is relative to the eval's file."""
    if isinstance(given.get("dataset"), PathLike):
        given["dataset"] = fspath(given["dataset"])

    def declare(script: Script) -> Declared:
        if not inspect.iscoroutinefunction(script):
            raise TypeError("@case takes an `async def` with one parameter, the Conversation")
        try:
            return Declared(script, EvalSettings.model_validate({"description": inspect.getdoc(script)} | given))
        except ValidationError as error:
            found = error.errors()[0]
            raise ValueError(f"@case({found['loc'][0]}=...): {found['msg']}") from None

    return declare if script is None else declare(script)
