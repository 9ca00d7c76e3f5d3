"""The output folder's records and manifest. Records are only ever added, and are verified when read."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar

from pydantic import ValidationError

from evalgate.base.errors import UsageError, cannot_write, writing
from evalgate.base.files import replace_file
from evalgate.base.json_values import canonical_json, digest_of
from evalgate.base.records import Attempt, Manifest
from evalgate.gate.evidence import Evidence
from evalgate.store.migrations import completed_attempt, with_turned_scores

MANIFEST = "manifest.json"
ATTEMPTS = "attempts.jsonl"
BASELINE = "baseline.jsonl"  # a stored baseline's records, copied in so that the folder stands alone
OUTPUTS = ("results.json", "report.html", "summary.md", "junit.xml")
RECORD_FILES = (ATTEMPTS, BASELINE)
_UNTOUCHED = "Records cannot be edited: restore the folder, or run again."

Stored = TypeVar("Stored", Attempt, Manifest)


def attempt_id(case: str, target: str, side: str, trial: int, try_number: int) -> str:
    return digest_of([case, target, side, trial, try_number])[:20]


class Store:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self._home = Path.cwd()  # an eval may change the working directory
        self.manifest = manifest
        self.evidence = Evidence()
        self._displaced_to: Path | None = None  # where an earlier run in this folder went
        self._index: dict[str, tuple[str, int, str]] = {}  # id -> file, offset, digest
        self._sizes = dict.fromkeys(RECORD_FILES, 0)
        self._files: dict[str, BinaryIO] = {}

    @classmethod
    def create(cls, folder: Path, manifest: Manifest) -> Self:
        """Start a run. An earlier run's files move to `previous/<n>/`."""
        store = cls(folder, manifest)
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            if earlier := [name for name in (*OUTPUTS, *RECORD_FILES, MANIFEST) if (folder / name).exists()]:
                newest = next((int(path.name) for path in earlier_runs(folder)), 0)
                store._displaced_to = keep = folder / "previous" / str(newest + 1)
                keep.mkdir(parents=True)
                for name in earlier:
                    (folder / name).rename(keep / name)
            (folder / ATTEMPTS).touch()
        store.amend()
        return store

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read a run back. Raises UsageError, naming the record, if anything was altered."""
        store = cls(folder, read_manifest(folder))
        with _reading():
            for name in RECORD_FILES:
                if (folder / name).exists():
                    store._load(name)
        if store.manifest.records_digest not in (None, store._records_digest()):
            raise UsageError(f"{folder / ATTEMPTS}: records were added or removed after the run ended. {_UNTOUCHED}")
        return store

    def path(self, name: str) -> Path:
        return self._home / self.folder / name

    def make_way_for(self, new: "Store") -> None:
        """Keep reading this run's records, if creating `new` moved them."""
        if new._displaced_to and self.folder.samefile(new.folder):
            self.folder = new._displaced_to

    def _load(self, name: str) -> None:
        with (self.folder / name).open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n") and self.manifest.records_digest is None:
                    return  # the run was killed, or the disk filled, in the middle of this record
                if line.strip():
                    where = f"{self.folder / name}:{number}"
                    attempt = _verified(Attempt, line, where)
                    if attempt.id not in self._index:
                        self._note(attempt, name)
                    elif self._index[attempt.id][2] != attempt.digest:
                        named = _named(attempt.model_dump())
                        raise UsageError(f"{where}: two different records have the id {named}. {_UNTOUCHED}")
                self._sizes[name] += len(line)

    def _note(self, attempt: Attempt, name: str) -> None:
        self._index[attempt.id] = (name, self._sizes[name], attempt.digest)
        self.evidence.add(with_turned_scores(attempt) if self.manifest.rules_version > 1 else attempt)

    def append(self, attempt: Attempt, name: str = ATTEMPTS) -> Attempt:
        """Give a record its id and digest, and put it on disk before anything else happens."""
        identity = attempt_id(attempt.case.id, attempt.target.name, attempt.side, attempt.trial, attempt.try_number)
        if identity in self._index:
            raise UsageError(f"two records have the id {identity} (case {attempt.case.id}). {_UNTOUCHED}")
        content = canonical_json(attempt.model_dump(exclude={"digest"}) | {"id": identity})
        digest = hashlib.sha256(content).hexdigest()
        line = b'%s,"digest":"%s"}\n' % (content[:-1], digest.encode())
        self._write(name, line)
        stored = attempt.model_copy(update={"id": identity, "digest": digest})
        self._note(stored, name)
        self._sizes[name] += len(line)
        return stored

    def _write(self, name: str, line: bytes) -> None:
        """Unbuffered, so that a kill loses nothing. Half a line is cut off when the run is sealed or resumed."""
        try:
            if name not in self._files:
                self._files[name] = self.path(name).open("ab", buffering=0)
                self._files[name].truncate(self._sizes[name])
            while line:
                line = line[self._files[name].write(line) :]
        except OSError as error:
            if file := self._files.pop(name, None):
                file.close()
            raise cannot_write(self.folder / name, error) from None

    def read(self, identity: str) -> Attempt:
        name, offset, _ = self._index[identity]
        with self.path(name).open("rb") as file:
            file.seek(offset)
            return Attempt.model_validate(completed_attempt(json.loads(file.readline())))

    def records(self, name: str = ATTEMPTS) -> Iterator[Attempt]:
        """One file's records in the order written, one in memory at a time."""
        return (self.read(identity) for identity, (file, _, _) in list(self._index.items()) if file == name)

    def amend(self, **changes: Any) -> None:
        """Change the manifest, and replace its file in one step."""
        changed = self.manifest.model_copy(update=changes)
        content = changed.model_dump(exclude={"digest"})
        self.manifest = changed.model_copy(update={"digest": digest_of(content)})
        with writing(self.folder / MANIFEST):
            replace_file(self.path(MANIFEST), [json.dumps(content | {"digest": self.manifest.digest}), "\n"])

    def reopen(self, **changes: Any) -> None:
        """Take up a run again. Its outputs go, so that a second kill leaves none that are out of date."""
        self.amend(records_digest=None, stop=None, report_url=None, **changes)
        remove_outputs(self.folder)

    def seal(self, **changes: Any) -> None:
        """End the run: from now on a record that is added or removed is noticed."""
        for name, size in self._sizes.items():
            if file := self._files.pop(name, None):
                file.close()
            if (self.folder / name).exists():
                with writing(self.folder / name):
                    os.truncate(self.folder / name, size)  # half a record, left by a kill
        self.amend(records_digest=self._records_digest(), **changes)

    def _records_digest(self) -> str:
        return digest_of(sorted(digest for _, _, digest in self._index.values()))


def earlier_runs(folder: Path) -> list[Path]:
    """The newest first."""
    kept = (path for path in folder.glob("previous/*") if path.name.isdecimal())
    return sorted(kept, key=lambda path: int(path.name), reverse=True)


def bring_back(kept: Path, folder: Path) -> None:
    """Put an earlier run in the place of a refusal, which has no records. The manifest moves last."""
    with writing(folder):
        remove_outputs(folder)
        for name in (name for name in (*RECORD_FILES, MANIFEST) if (kept / name).exists()):
            (kept / name).replace(folder / name)
        shutil.rmtree(kept)


def remove_outputs(folder: Path) -> None:
    for name in OUTPUTS:
        (folder / name).unlink(missing_ok=True)


def read_manifest(folder: Path) -> Manifest:
    with _reading():
        return _verified(Manifest, (folder / MANIFEST).read_bytes(), str(folder / MANIFEST))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{error.filename}: cannot be read: {error.strerror}. Name a run's output folder.") from None


def _named(record: dict[str, Any]) -> str:
    case = record.get("case")
    return f"{record.get('id')} (case {case.get('id')})" if isinstance(case, dict) else "this record"


def _verified(model: type[Stored], data: bytes, where: str) -> Stored:
    try:
        record = json.loads(data)
        found = record["schema"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise UsageError(f"{where}: is not an evalgate record. {_UNTOUCHED}") from None
    if found != (wanted := model.model_fields["format"].default):
        raise UsageError(f"{where}: has the format `{found}`, and this release reads `{wanted}`. Upgrade evalgate.")
    # Over the stored JSON and not over the model, so that fields added by later releases change nothing.
    if record.get("digest") != digest_of({key: value for key, value in record.items() if key != "digest"}):
        raise UsageError(f"{where}: {_named(record)} was altered: its digest does not match. {_UNTOUCHED}")
    try:
        return model.model_validate(completed_attempt(record) if model is Attempt else record)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise UsageError(f"{where}: `{field}` of {_named(record)} is not valid. {_UNTOUCHED}") from None
