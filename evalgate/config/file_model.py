"""The base of the models that users write in YAML, and the field types they share."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from evalgate.base.json_values import SpelledFloat, SpelledInt

_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,100}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}


class Plain(str):
    """An unquoted YAML scalar: text where a key takes text, else whatever YAML 1.2 makes of it."""


def typed(value: Any) -> Any:
    """Resolve the plain scalars in a value that may be any JSON."""
    if isinstance(value, dict):
        return {str(key): typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, Plain):
        return value
    text = "".join(value)  # a `str`, and no longer a `Plain`
    if _INTEGER.fullmatch(text):
        return SpelledInt(text)
    if _FLOAT.fullmatch(text):
        return SpelledFloat(text)
    return _BOOLEANS.get(text, text)


def _as_list(value: Any) -> Any:
    if isinstance(value, Plain):  # `tags: smoke, slow`
        return [item.strip() for item in value.split(",")]
    if isinstance(value, str):
        return [value]
    return value


def short_for(key: str, written_as: Any) -> BeforeValidator:
    """Lets a bare text stand for a mapping with this one key."""

    def expand(value: Any) -> Any:
        if isinstance(value, str):
            return {key: value}
        return value

    return BeforeValidator(expand, written_as)


class FileModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


_T = TypeVar("_T")
Typed = Annotated[_T, BeforeValidator(typed)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]
Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]


class Price(FileModel):
    """US dollars for a million tokens."""

    input_per_mtok: float = Field(ge=0)
    output_per_mtok: float = Field(ge=0)
    cached_per_mtok: float | None = Field(None, ge=0, description="Default: the input price.")
    cache_write_per_mtok: float | None = Field(None, ge=0, description="Default: 1.25 times the input price.")
