"""What evalgate's artifacts are called, and how an output folder gets into one and out again."""

import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from evalgate.base import limits
from evalgate.base.errors import UsageError, writing
from evalgate.base.frozen import frozen
from evalgate.base.json_values import digest_of
from evalgate.base.manifest import Selection, Shard
from evalgate.github.api import Api
from evalgate.github.blobs import MOST_BYTES, Blobs
from evalgate.github.failures import with_retries
from evalgate.store.folder import MANIFEST, RECORD_FILES
from evalgate.store.images import IMAGES

RECORDS = (MANIFEST, *RECORD_FILES, IMAGES)
_CLASH_SUFFIX = r"(?:~\w+)?"  # added to a name that was taken


class ShardUpload(NamedTuple):
    """What the name of a shard's artifact says."""

    shard: str  # the name up to the attempt
    attempt: int


@frozen
class Names:
    """One suite's artifacts. `+` and `~` are in no suite's name, so one suite never finds another's."""

    name: str | None
    selection: Selection

    @property
    def _suite(self) -> str:
        if self.name:
            return f"evalgate-{self.name}"
        return "evalgate"

    @property
    def _prefix(self) -> str:
        """A part of the suite has artifacts of its own."""
        if label := self.selection.label:
            return f"{self._suite}+{digest_of(label)[:8]}"
        return self._suite

    @property
    def baseline(self) -> str:
        """The same in every run, since GitHub finds artifacts only by their whole name."""
        return f"{self._suite}-baseline"

    def report(self, attempt: int) -> str:
        return f"{self._prefix}-report-{attempt}"

    def results(self, attempt: int) -> str:
        return f"{self._prefix}-results-{attempt}"

    def attempt_of_results(self, name: str) -> int | None:
        """None unless this artifact holds the suite's results."""
        match = re.fullmatch(rf"{re.escape(self._prefix)}-results-([0-9]{{1,9}}){_CLASH_SUFFIX}", name)
        if not match:
            return None
        return int(match[1])

    def shard(self, shard: Shard, attempt: int) -> str:
        return f"{self._prefix}-shard-{shard.index}-of-{shard.count}-{attempt}"

    def parse_shard(self, name: str, *, any_selection: bool) -> ShardUpload | None:
        """None unless this artifact holds one of the suite's shards."""
        prefix = re.escape(self._prefix)
        if any_selection:
            prefix = rf"{re.escape(self._suite)}(?:\+\w+)?"
        match = re.fullmatch(rf"({prefix}-shard-[0-9]+-of-[0-9]+)-([0-9]+){_CLASH_SUFFIX}", name)
        if not match:
            return None
        return ShardUpload(match[1], int(match[2]))


@contextmanager
def packed(folder: Path, names: Iterable[str]) -> Iterator[IO[bytes]]:
    """A temporary zip of those of the named files that exist."""
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name in names:
                if (folder / name).exists():
                    archive.write(folder / name, name)
        yield file


def unpack_records(name: str, download: Callable[[IO[bytes]], None], folder: Path) -> Path:
    """Only the records, by their own names: nothing else in an artifact reaches the disk."""
    with writing(folder), tempfile.TemporaryFile() as file:
        folder.mkdir(parents=True, exist_ok=True)
        download(file)
        try:
            with zipfile.ZipFile(file) as archive:
                members = {member.filename: member for member in archive.infolist() if member.filename in RECORDS}
                for member in members.values():
                    _extract(archive, member, folder)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise UsageError(f"the artifact `{name}` does not hold evalgate's records: {error}") from None
    return folder


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, folder: Path) -> None:
    most_bytes = 256 * limits.MIB if member.filename == MANIFEST else MOST_BYTES
    if member.file_size > most_bytes:  # zipfile reads no further than this size
        raise zipfile.BadZipFile(f"{member.filename} is above {most_bytes // limits.MIB:,} MiB")
    with archive.open(member) as source, (folder / member.filename).open("wb") as copy:
        shutil.copyfileobj(source, copy)


def download_from_other_run(api: Api, blobs: Blobs, artifact_id: int, file: IO[bytes]) -> None:
    download_redirected(api, blobs, f"actions/artifacts/{artifact_id}/zip", "actions: read", file)


def download_redirected(api: Api, blobs: Blobs, path: str, needs: str, file: IO[bytes]) -> None:
    """Downloads from the signed URL to which an API path redirects."""

    def download() -> None:
        headers, _ = api.send("GET", path, needs)
        blobs.download(headers.get("location", ""), file)

    with_retries(download)
