"""Patterns of paths, as `.gitignore` has them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathspec import PathSpec


def path_spec(patterns: Iterable[str]) -> "PathSpec[Any]":
    """The last pattern that matches decides, so `!` can take back a part of a folder. Raises ValueError."""
    from pathspec import PathSpec

    return PathSpec.from_lines("gitignore", patterns)


def checked_pattern(pattern: str) -> str:
    """Refuses what git would pass over in silence: after a `!`, that would leave too much ignored."""
    path = pattern.removeprefix("!")
    if path.startswith(("./", "../")):
        raise ValueError(f"`{pattern}` can match nothing. Start it with `/`, which is the repository's root")
    if "\\" in path:
        raise ValueError(f"`{pattern}` has a backslash. Write the path with `/`")
    if path.count("[") > path.count("]") or not path.strip() or path.startswith("#"):
        raise ValueError(f"`{pattern}` is no pattern of paths. Write it as in .gitignore, such as `/docs/`")
    path_spec([pattern])
    return pattern
