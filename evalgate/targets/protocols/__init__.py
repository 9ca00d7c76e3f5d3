"""One file a protocol. `openai_chat.py` serves `openai-chat`, through the class that it names `PROTOCOL`."""

import importlib
import pkgutil

from evalgate.targets.agent import AgentProtocol

NAMES = tuple(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


def named(name: str) -> type[AgentProtocol]:
    protocol: type[AgentProtocol] = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").PROTOCOL
    return protocol
