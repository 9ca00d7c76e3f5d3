"""A file that goes with a message. Its bytes are read only when a request is built."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import field
from pathlib import Path

from evalgate.base.errors import AttemptFailed
from evalgate.base.frozen import frozen
from evalgate.base.records import FileInfo

# What every browser and every model takes for an image. None of them can hold a script, as SVG can.
BITMAPS = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TEXTS = ("text/", "application/json", "application/xml", "image/svg+xml")


@frozen(slots=True)
class Attachment:
    """It has one of `path`, `inline` and `link`."""

    name: str
    media_type: str
    digest: str  # the SHA-256 of its bytes, or of its link
    size: int = 0  # in bytes; 0 for a link
    path: Path | None = None
    inline: str = field(default="", repr=False)  # the cell's own text, which ends in its bytes in base64
    link: str | None = field(default=None, repr=False)  # a URL, which is handed on and never fetched
    detail: str | None = None  # how closely OpenAI's models are to look at an image
    recorded_path: str | None = None  # see `FileInfo.path`

    @property
    def info(self) -> FileInfo:
        return FileInfo(name=self.name, media_type=self.media_type, digest=self.digest, path=self.recorded_path)

    @property
    def kind(self) -> str:
        """Such as "image" or "audio"."""
        return self.media_type.partition("/")[0]

    @property
    def is_text(self) -> bool:
        return self.media_type.startswith(_TEXTS) and not self.link

    def read(self) -> bytes:
        """Raises AttemptFailed unless these are still the bytes that its digest stands for."""
        if self.link:
            raise AttemptFailed("eval_error", "a file is only a URL, and evalgate fetches none", source="eval")
        if self.path is None:
            return base64.b64decode(self.inline.rpartition(",")[2])
        try:
            content = self.path.read_bytes()
        except OSError as error:
            raise AttemptFailed("eval_error", "an attached file cannot be read", str(error), source="eval") from None
        if hashlib.sha256(content).hexdigest() != self.digest:
            raise AttemptFailed("eval_error", "an attached file changed during the run", self.name, source="eval")
        return content

    def base64(self) -> str:
        return base64.b64encode(self.read()).decode()

    def url(self) -> str:
        """Its link, or else its bytes as a data URL."""
        return self.link or f"data:{self.media_type};base64,{self.base64()}"


Files = Sequence[Attachment]


def identities(files: Iterable[Attachment]) -> list[object]:
    """The files as a digest takes them. Without media types, which Python's versions spell differently."""
    return [[file.name, file.digest, file.detail] for file in files]


def infos(files: Files) -> tuple[FileInfo, ...]:
    return tuple(file.info for file in files)
