"""evalgate gates pull requests on AI-agent evals. These are the names for writing evals in Python."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evalgate.python.conversation import Conversation
    from evalgate.python.declaration import case
    from evalgate.python.handle import Handle
    from evalgate.python.matchers import equals, includes, matches

__all__ = ["Conversation", "Handle", "case", "equals", "includes", "matches"]


def __getattr__(name: str) -> object:
    """Import them on first use, so that the command line does not pay for them."""
    if name not in __all__:
        raise AttributeError(f"module 'evalgate' has no attribute {name!r}")
    from evalgate.python import conversation, declaration, handle, matchers

    names = vars(conversation) | vars(declaration) | vars(handle) | vars(matchers)
    return names[name]
