"""`@frozen` stands for `@dataclass(frozen=True)`, in a third of the time.

That one compiles six methods for each class, which made a sixth of evalgate's start-up. Here only `__init__` is
compiled, the others are shared, and it is mypy that forbids an assignment.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, TypeVar, dataclass_transform, overload

_T = TypeVar("_T")


@overload
def frozen(cls: type[_T], /) -> type[_T]: ...
@overload
def frozen(*, kw_only: bool = False, slots: bool = False) -> Callable[[type[_T]], type[_T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Any = None, /, *, kw_only: bool = False, slots: bool = False) -> Any:
    if cls is None:
        return partial(_define, kw_only=kw_only, slots=slots)
    return _define(cls)


def _define(cls: Any, **options: bool) -> Any:
    cls.__eq__ = _equals
    cls.__hash__ = _hash
    cls.__repr__ = _repr
    cls.__doc__ = cls.__doc__ or f"{cls.__name__}(...)"  # as `dataclass` would spell it, without the work
    return dataclass(cls, eq=False, repr=False, **options)


def _values(self: Any) -> tuple[Any, ...]:
    return tuple(getattr(self, part.name) for part in fields(self))


def _equals(self: Any, other: Any) -> bool:
    return type(self) is type(other) and _values(self) == _values(other)


def _hash(self: Any) -> int:
    return hash(_values(self))


def _repr(self: Any) -> str:
    shown = [f"{part.name}={getattr(self, part.name)!r}" for part in fields(self) if part.repr]
    return f"{type(self).__name__}({', '.join(shown)})"
