"""Writing so that no reader, and no second run, ever meets half of it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from evalgate.base.errors import UsageError


class FolderInUse(UsageError):
    """Nothing may be written there, not even this refusal."""


def replace_file(path: Path, pieces: Iterable[str]) -> None:
    draft = path.with_name(f"{path.name}.partial")
    try:
        with draft.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
            file.writelines(pieces)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Raises FolderInUse if another process holds it. The system lets go of it however that process ends."""
    with ExitStack() as stack:
        # Windows and some network drives have no such lock, and an unwritable folder is told of when it is written.
        with suppress(ImportError, OSError):
            import fcntl

            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FolderInUse("another run is writing there", "Wait for it, or set `out`", where=folder) from None
        yield
