"""What evalgate's artifacts are called, and how an output folder gets into one and out again."""

import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from evalgate.base import limits
from evalgate.base.errors import UsageError, writing
from evalgate.base.json_values import digest_of
from evalgate.base.records import Selection, Shard
from evalgate.github.api import Api
from evalgate.github.blobs import MOST_BYTES, Blobs
from evalgate.github.failures import with_retries
from evalgate.store.folder import MANIFEST, RECORD_FILES

RECORDS = (MANIFEST, *RECORD_FILES)
_AFTER_A_CLASH = r"(?:~\w+)?"


@dataclass(frozen=True)
class Names:
    """One suite's artifacts. `+` and `~` are in no suite's name, so one suite never finds another's."""

    name: str | None
    selection: Selection

    @property
    def _suite(self) -> str:
        return f"evalgate-{self.name}" if self.name else "evalgate"

    @property
    def _part(self) -> str:
        label = self.selection.label
        return f"{self._suite}+{digest_of(label)[:8]}" if label else self._suite

    @property
    def baseline(self) -> str:
        """The same in every run, since GitHub finds artifacts only by their whole name."""
        return f"{self._suite}-baseline"

    def report(self, attempt: int) -> str:
        return f"{self._part}-report-{attempt}"

    def results(self, attempt: int) -> str:
        return f"{self._part}-results-{attempt}"

    def attempt_of_results(self, name: str) -> int | None:
        found = re.fullmatch(rf"{re.escape(self._part)}-results-([0-9]{{1,9}}){_AFTER_A_CLASH}", name)
        return int(found[1]) if found else None

    def leg(self, shard: Shard, attempt: int) -> str:
        return f"{self._part}-shard-{shard.index}-of-{shard.count}-{attempt}"

    def leg_in(self, name: str, *, any_selection: bool) -> tuple[str, int] | None:
        """The shard and the attempt that an artifact holds."""
        start = rf"{re.escape(self._suite)}(?:\+\w+)?" if any_selection else re.escape(self._part)
        match = re.fullmatch(rf"({start}-shard-[0-9]+-of-[0-9]+)-([0-9]+){_AFTER_A_CLASH}", name)
        return (match[1], int(match[2])) if match else None


@contextmanager
def packed(folder: Path, names: Iterable[str]) -> Iterator[IO[bytes]]:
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
                for member in {each.filename: each for each in archive.infolist() if each.filename in RECORDS}.values():
                    most = 256 * limits.MIB if member.filename == MANIFEST else MOST_BYTES
                    if member.file_size > most:  # zipfile reads no further than this size
                        raise zipfile.BadZipFile(f"{member.filename} is above {most // limits.MIB:,} MiB")
                    with archive.open(member) as source, (folder / member.filename).open("wb") as copy:
                        shutil.copyfileobj(source, copy)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise UsageError(f"the artifact `{name}` does not hold evalgate's records: {error}.") from None
    return folder


def download_from_other_run(api: Api, blobs: Blobs, artifact_id: int, file: IO[bytes]) -> None:
    download_redirected(api, blobs, f"actions/artifacts/{artifact_id}/zip", "actions: read", file)


def download_redirected(api: Api, blobs: Blobs, path: str, needs: str, file: IO[bytes]) -> None:
    def once() -> None:
        headers, _ = api.send("GET", path, needs)
        blobs.download(headers.get("location", ""), file)

    with_retries(once)
