"""One file a protocol: `openai_chat.py` serves `openai-chat`, through the one AgentProtocol that it defines."""

import importlib
import pkgutil
from functools import cache

from evalgate.targets.agent import AgentProtocol

NAMES = tuple(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


@cache
def named(name: str) -> type[AgentProtocol]:
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    own = (value for value in vars(module).values() if isinstance(value, type) and value.__module__ == module.__name__)
    return next(value for value in own if issubclass(value, AgentProtocol))
