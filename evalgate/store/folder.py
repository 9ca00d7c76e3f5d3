"""The output folder's records and manifest. Records are only ever added, and are verified when read."""

import hashlib
import itertools
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

from evalgate.base.errors import UsageError, cannot_write, writing
from evalgate.base.files import replace_file
from evalgate.base.json_values import canonical_json, digest_of
from evalgate.base.manifest import Manifest
from evalgate.base.records import Attempt
from evalgate.gate.evidence import Evidence
from evalgate.store.images import IMAGES, Images
from evalgate.store.reading import NO_EDITS, parse_attempt, reading, verified_attempt, verified_manifest

MANIFEST = "manifest.json"
ATTEMPTS = "attempts.jsonl"
BASELINE = "baseline.jsonl"  # a stored baseline's records, copied in so that the folder stands alone
RECORD_FILES = (ATTEMPTS, BASELINE)
RESULTS = "results.json"
OUTPUTS = (RESULTS, "report.html", "summary.md", "junit.xml")


class _Entry(NamedTuple):
    """Where a record is."""

    file: str
    offset: int
    digest: bytes


def attempt_id(case: str, target: str, side: str, trial: int, number: int) -> str:
    return digest_of([case, target, side, trial, number])[:20]


class Store:
    """One run. Only a summary of each record stays in memory, in `evidence`."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self.evidence = Evidence()
        self._absolute = folder.absolute()  # an eval may change the working directory
        self._index: dict[str, _Entry] = {}  # by the record's id
        self._sizes = dict.fromkeys(RECORD_FILES, 0)
        self._files: dict[str, BinaryIO] = {}

    @classmethod
    def create(cls, folder: Path, manifest: Manifest) -> Self:
        """Start a run. An earlier run's files move to `previous/<n>/`."""
        store = cls(folder, manifest)
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            _move_aside(folder)
            (folder / ATTEMPTS).touch()
        store.save(manifest)
        return store

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read a run back. Raises UsageError, naming the record, if anything was altered."""
        store = cls(folder, read_manifest(folder))
        with reading():
            for name in RECORD_FILES:
                if (folder / name).exists():
                    store._load(name)
        if store.manifest.execution.records_digest not in (None, store._records_digest()):
            raise UsageError("records were added or removed after the run ended", NO_EDITS, where=folder / ATTEMPTS)
        return store

    def path(self, name: str) -> Path:
        """Of a file in the folder."""
        return self._absolute / name

    @cached_property
    def images(self) -> Images:
        return Images(self.path(IMAGES))

    def keep_readable(self, out: Path) -> None:
        """If a new run is about to move these records out of its folder, read them from a copy."""
        if not (out.exists() and self.folder.samefile(out)):
            return
        with writing(Path(tempfile.gettempdir())):
            copy = Path(tempfile.mkdtemp(prefix="evalgate-"))
            weakref.finalize(self, shutil.rmtree, copy, ignore_errors=True)
            for name in RECORD_FILES:
                if (self.folder / name).exists():
                    shutil.copyfile(self.folder / name, copy / name)
        self._absolute = copy

    def _load(self, name: str) -> None:
        is_sealed = self.manifest.execution.records_digest is not None
        with (self.folder / name).open("rb") as file:
            for number, line in enumerate(file, 1):
                if not (line.endswith(b"\n") or is_sealed):
                    return  # the run was killed, or the disk filled, in the middle of this record
                if line.strip():
                    self._load_line(line, name, where=f"{self.folder / name}:{number}")
                self._sizes[name] += len(line)

    def _load_line(self, line: bytes, name: str, where: str) -> None:
        attempt = verified_attempt(line, where)
        if attempt.id not in self._index:
            self._add_to_index(attempt, name)
        elif self._index[attempt.id].digest.hex() != attempt.digest:
            cause = f"two different records have the id {attempt.id} (case {attempt.case.id})"
            raise UsageError(cause, NO_EDITS, where=where)

    def _add_to_index(self, attempt: Attempt, name: str) -> None:
        self._index[attempt.id] = _Entry(name, self._sizes[name], bytes.fromhex(attempt.digest))
        self.evidence.add(attempt)

    def append(self, attempt: Attempt, name: str = ATTEMPTS) -> Attempt:
        """Give a record its id and digest, and put it on disk before anything else happens."""
        identity = attempt_id(attempt.case.id, attempt.target.name, attempt.side, attempt.trial, attempt.number)
        if identity in self._index:
            raise UsageError(f"two records have the id {identity} (case {attempt.case.id})", NO_EDITS)
        content = canonical_json(attempt.model_dump(exclude={"digest"}) | {"id": identity})
        digest = hashlib.sha256(content).hexdigest()
        line = b'%s,"digest":"%s"}\n' % (content[:-1], digest.encode())
        self._write(name, line)
        stored = attempt.model_copy(update={"id": identity, "digest": digest})
        self._add_to_index(stored, name)
        self._sizes[name] += len(line)
        return stored

    def _write(self, name: str, line: bytes) -> None:
        """Unbuffered, so that a kill loses nothing. Half a line is cut off when the run is sealed or resumed."""
        try:
            if name not in self._files:
                self._files[name] = self.path(name).open("ab", buffering=0)
                self._files[name].truncate(self._sizes[name])
            while line:
                written = self._files[name].write(line)
                line = line[written:]
        except OSError as error:
            self._close(name)
            raise cannot_write(self.folder / name, error) from None

    def _close(self, name: str) -> None:
        if file := self._files.pop(name, None):
            file.close()

    def read(self, identity: str) -> Attempt:
        entry = self._index[identity]
        with self.path(entry.file).open("rb") as file:
            file.seek(entry.offset)
            return parse_attempt(json.loads(file.readline()))

    def records(self, name: str = ATTEMPTS) -> Iterator[Attempt]:
        """One file's records in the order written, one in memory at a time."""
        identities = [identity for identity, entry in self._index.items() if entry.file == name]
        return map(self.read, identities)

    def save(self, manifest: Manifest) -> None:
        """Replace the manifest, and its file in one step."""
        self.manifest = manifest
        content = manifest.to_json()
        with writing(self.folder / MANIFEST):
            replace_file(self.path(MANIFEST), [json.dumps(content | {"digest": digest_of(content)}), "\n"])

    def update_execution(self, **changes: Any) -> None:
        self.save(self.manifest.with_execution(**changes))

    def update_presentation(self, **changes: Any) -> None:
        self.save(self.manifest.with_presentation(**changes))

    def reopen(self, manifest: Manifest) -> None:
        """Take up a run again. Its outputs go, so that a second kill leaves none that are out of date."""
        self.save(manifest.with_execution(records_digest=None, stop=None).with_presentation(report_url=None))
        remove_outputs(self.folder)

    def seal(self, manifest: Manifest) -> None:
        """End the run with this manifest: from now on a record that is added or removed is noticed."""
        for name, size in self._sizes.items():
            self._close(name)
            if (self.folder / name).exists():
                with writing(self.folder / name):
                    os.truncate(self.folder / name, size)  # half a record, left by a kill
        self.save(manifest.with_execution(records_digest=self._records_digest()))

    def _records_digest(self) -> str:
        return digest_of(sorted(entry.digest.hex() for entry in self._index.values()))


def read_manifest(folder: Path) -> Manifest:
    with reading():
        return verified_manifest((folder / MANIFEST).read_bytes(), str(folder / MANIFEST))


def written_verdict(folder: Path) -> str | None:
    """The one that its outputs give, if it has any."""
    try:
        return str(json.loads((folder / RESULTS).read_bytes())["verdict"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def earlier_runs(folder: Path) -> list[Path]:
    """The newest first."""
    numbered = [path for path in folder.glob("previous/*") if path.name.isdecimal()]
    return sorted(numbered, key=lambda path: int(path.name), reverse=True)


def _move_aside(folder: Path) -> None:
    names = [name for name in (*OUTPUTS, *RECORD_FILES, IMAGES, MANIFEST) if (folder / name).exists()]
    if not names:
        return
    newest = max((int(path.name) for path in earlier_runs(folder)), default=0)
    aside = folder / "previous" / str(newest + 1)
    aside.mkdir(parents=True)
    for name in names:
        (folder / name).rename(aside / name)


def move_out_public_runs(folder: Path) -> list[Path]:
    """Puts the earlier runs that were not private beside the folder, where git ignores them. Returns where."""
    folder = folder.resolve()
    moved = []
    with writing(folder):
        for earlier in reversed(earlier_runs(folder)):
            if _may_hold_conversations(earlier):
                names = (f"{folder}.earlier-{number}" for number in itertools.count(1))
                beside = Path(next(name for name in names if not os.path.lexists(name)))
                shutil.move(earlier, beside)
                (beside / ".gitignore").write_text("*\n")
                moved.append(beside)
        if moved and (folder / "foundry").is_dir():  # their rows as Foundry sent them
            shutil.move(folder / "foundry", moved[-1])
    return moved


def _may_hold_conversations(folder: Path) -> bool:
    try:
        plan = read_manifest(folder).plan
    except UsageError:
        return True
    return bool(plan.evals) and not plan.private


def bring_back(aside: Path, folder: Path) -> None:
    """Put an earlier run in the place of a refusal, which has no records. The manifest moves last."""
    with writing(folder):
        remove_outputs(folder)
        for name in (*RECORD_FILES, IMAGES, MANIFEST):
            if (aside / name).exists():
                (aside / name).replace(folder / name)
        shutil.rmtree(aside)


def remove_outputs(folder: Path) -> None:
    for name in OUTPUTS:
        (folder / name).unlink(missing_ok=True)
