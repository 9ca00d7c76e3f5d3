"""One file a protocol. `openai_chat.py` serves `openai-chat`, through the class that it names `DIALECT`."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evalgate.targets.dialect import Dialect

NAMES = tuple(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


def dialect_of(protocol: str) -> "type[Dialect]":
    dialect: type[Dialect] = importlib.import_module(f"{__name__}.{protocol.replace('-', '_')}").DIALECT
    return dialect
