"""One file a protocol: `openai_chat.py` serves `openai-chat`, through the one TargetProtocol that it defines."""

import importlib
import pkgutil
from functools import cache

from evalgate.targets.agent import TargetProtocol

NAMES = tuple(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


@cache
def protocol_class(name: str) -> type[TargetProtocol]:
    """The class for one of `NAMES`, imported at its first use."""
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    for value in vars(module).values():
        if isinstance(value, type) and value.__module__ == module.__name__ and issubclass(value, TargetProtocol):
            return value
    raise LookupError(f"{module.__name__} defines no protocol")
