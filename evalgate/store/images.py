"""Copies of the images that the report may show. So a merge and `evalgate report` need no checkout."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from evalgate.base import limits
from evalgate.base.attachments import BITMAPS, Attachment
from evalgate.base.errors import AttemptFailed, writing

IMAGES = "images.jsonl"
_MOST_BYTES = 8 * limits.MIB
_MOST_BYTES_OF_PASSES = 2 * limits.MIB  # the rest is kept for failures, which may come late in a run


class Images:
    """One line an image. It is no record: nothing is decided by it, and each image is known by its own digest."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._kept = {digest: len(encoded) for digest, encoded, _ in _lines_of(path)}
        self._size = sum(self._kept.values())

    def keep(self, files: Iterable[Attachment], *, passed: bool) -> None:
        for file in files:
            if file.media_type in BITMAPS and not file.link and self._has_room(file.digest, file.size, passed):
                with suppress(AttemptFailed):  # it has changed since
                    self._add(file.digest, file.base64(), passed)

    def take_from(self, others: Iterable[Path]) -> None:
        """Those of several shards, the failures' first."""
        paths = list(others)
        for of_passes in (False, True):
            for path in paths:
                for digest, encoded, passed in _lines_of(path):
                    if passed == of_passes and self._has_room(digest, len(encoded) * 3 // 4, passed):
                        self._add(digest, encoded, passed)

    def _has_room(self, digest: str, size: int, passed: bool) -> bool:
        if digest in self._kept or size > limits.SHOWN_IMAGE_BYTES:
            return False
        most = _MOST_BYTES_OF_PASSES if passed else _MOST_BYTES
        return self._size + size * 4 // 3 <= most

    def _add(self, digest: str, encoded: str, passed: bool) -> None:
        with writing(self._path), self._path.open("a", encoding="utf-8", newline="\n") as file:
            file.write(json.dumps({"passed": passed, "base64": encoded}) + "\n")
        self._kept[digest] = len(encoded)
        self._size += len(encoded)


def read_images(path: Path) -> dict[str, str]:
    """Each image in base64, by its digest."""
    return {digest: encoded for digest, encoded, _ in _lines_of(path)}


def _lines_of(path: Path) -> Iterator[tuple[str, str, bool]]:
    """Each image's digest, its base64, and whether its attempt passed. The file may come from a fork."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        lines = file.read(2 * _MOST_BYTES).splitlines()
    for line in lines:
        with suppress(ValueError, LookupError, TypeError, RecursionError):  # a kill may have cut it
            image = json.loads(line)
            content = base64.b64decode(image["base64"], validate=True)
            yield hashlib.sha256(content).hexdigest(), base64.b64encode(content).decode(), bool(image["passed"])
