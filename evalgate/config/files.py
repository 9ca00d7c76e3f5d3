"""Reads the files that users write."""

import difflib
from contextlib import suppress
from pathlib import Path

from evalgate.base import limits
from evalgate.base.errors import Problem, UsageError


def read_bytes(path: Path, limit: int) -> bytes:
    data = bytearray()
    try:
        with path.open("rb") as file:
            # In pieces, since one read reserves all that it asks for.
            while len(data) <= limit and (piece := file.read(limits.MIB)):
                data += piece
    except (OSError, ValueError) as error:
        raise UsageError.of([why_unreadable(path, getattr(error, "strerror", error))]) from None
    if len(data) > limit:
        raise UsageError(f"is above the limit of {limit // limits.MIB} MiB", "Split it into several files", where=path)
    return bytes(data)


def why_unreadable(path: Path, cause: object, advice: str = "Paths in a config are relative to that file") -> Problem:
    return Problem(f"cannot be read: {cause}", _advice_on_spelling(path) or advice, where=path)


def _advice_on_spelling(path: Path) -> str | None:
    if "\\" in path.name:
        return "Write the path with `/`"
    with suppress(OSError, ValueError):
        # Such as `FAQ.csv`, which a laptop finds under either spelling and a runner does not.
        names = {other.name.lower(): other.name for other in path.parent.iterdir() if other.name != path.name}
        if nearest := difflib.get_close_matches(path.name.lower(), names, n=1, cutoff=0.75):
            return f"Did you mean `{names[nearest[0]]}`?"
    return None


def decode(data: bytes, path: Path, warnings: list[str]) -> str:
    import charset_normalizer

    # Eval data looks odd on purpose, and judged by its looks, UTF-8 full of emoji is taken for Windows-1252.
    # With an empty sample nothing is judged: the first encoding that fits all the bytes is taken.
    match = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], steps=1, chunk_size=0, preemptive_behaviour=False
    ).best()
    if match is None:
        raise UsageError("is not text in UTF-8, UTF-16 or Windows-1252", "Save it as UTF-8", where=path)
    if match.encoding == "cp1252":  # nearly any bytes fit it
        advice = "If it is in another encoding, its text is garbled. Save it as UTF-8 (in Excel, as `CSV UTF-8`)"
        warnings.append(f"{path}: is not UTF-8, so it is read as Windows-1252. {advice}.")
    return str(match)
