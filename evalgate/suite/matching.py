"""Tells which of the base branch's cases is the same as one of this run's, though it may be edited or renamed."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

from evalgate.base.json_values import digest_of
from evalgate.base.manifest import FileKeys
from evalgate.suite.types import Case, Eval

# A later twin's `~2`, pytest's `[row0]` for a parameter with no id, and promptfoo's `[prompt 2]` and `Row #2`.
_FROM_POSITION = re.compile(r"~\d+$|[\[-][A-Za-z_]+\d+[\]-]|\[prompt \d+|\bRow #\d+")
CSV_ROW = re.compile(r"\bRow #\d+")
_ROW_NUMBER = re.compile(r"(?<=[\[-])([A-Za-z_]+)\d+(?=[\]-])")


# The parts of a fingerprint on which two cases match, the surest first.
_COLUMN_PARTS = (("prompt", "provider"), ("provider",), ("prompt",), ())
_TEST_PARTS = (("definition", "title"), ("definition",), ("title",))


class Fingerprint(NamedTuple):
    """Digests that tell another tool's case, whose id changes as others are added beside it."""

    definition: str  # of its test
    title: str
    prompt: str
    provider: str
    twin: str  # its number among those that are alike in all else
    skips: str = ""  # of the team's marks to skip tests, where its digest lacks those; no part of a match
    row: str = ""  # the data that it stands for, where that is known and its id says only where that stands

    @classmethod
    def of(cls, **parts: object) -> str:
        """As it is stored."""
        return ".".join(digest_of(parts[name])[:10] if name in parts else "" for name in cls._fields)

    @classmethod
    def read(cls, stored: str | None) -> "Fingerprint":
        parts = (stored or "").split(".") + [""] * len(cls._fields)
        return cls(*parts[: len(cls._fields)])


class KnownCase(NamedTuple):
    id: str
    eval: str
    digest: str
    messages: tuple[str, ...] = ()  # empty if unknown
    details: str | None = None  # a digest of what `digest` leaves out; None if nothing, or if unknown
    fingerprint: str | None = None
    # The ids of its entries in a JUnit report where a run with no fingerprints numbered them; the deciding one first.
    numbered_ids: tuple[str, ...] = ()
    file_keys: FileKeys | None = None

    @classmethod
    def of(cls, eval_: Eval, case: Case) -> "KnownCase":
        messages = tuple(step.message for step in case.steps)
        return cls(
            case.id, eval_.id, case.digest, messages, case.details, case.fingerprint, case.numbered_ids, case.file_keys
        )

    @property
    def sent(self) -> Hashable:
        """Its messages with their files. None if unknown."""
        if self.file_keys:
            return self.file_keys.contents
        return self.messages or None


def _by_own_id(case: KnownCase) -> Hashable:
    is_from_position = case.id != case.eval and not case.messages and _FROM_POSITION.search(case.id)
    return None if is_from_position else case.id


def match_cases(ours: Sequence[KnownCase], theirs: Sequence[KnownCase]) -> dict[str, str]:
    """Their id by ours. Two cases match on a key that no other case has, on either side."""
    moved = _rows_that_may_have_moved(ours, theirs)
    # The surest first. A key of None matches nothing.
    keys: tuple[Callable[[KnownCase], Hashable], ...] = (
        lambda case: (case.id, case.digest, case.details) if case.details else None,
        lambda case: (case.digest, case.details) if case.details else None,
        lambda case: None if case.id in moved else (case.id, case.digest),
        lambda case: case.digest,
        lambda case: (CSV_ROW.sub("", case.id), case.digest) if CSV_ROW.search(case.id) else None,
        _by_own_id,
        lambda case: (case.eval, case.sent) if case.sent else None,
        lambda case: case.sent,
        lambda case: (case.eval, case.file_keys.names) if case.file_keys else None,
        lambda case: case.file_keys.names if case.file_keys else None,
        lambda case: (case.eval, case.file_keys.rest) if case.file_keys else None,
        lambda case: (case.eval, case.messages) if case.messages else None,
        lambda case: case.messages or None,
    )
    by_row = _match_rows(ours, theirs)
    taken = set(by_row.values())
    in_place = [case for case in ours if case.id not in moved and case.id not in by_row]
    left = [case for case in theirs if case.id not in taken]
    matches = match_numbered(ours, theirs) | by_row | _match_fingerprints(in_place, left)
    taken = set(matches.values())
    for key_of in keys:
        if len(matches) in (len(ours), len(theirs)):
            break
        their_ids = _ids_by_unique_key(theirs, key_of)
        for key, our_id in _ids_by_unique_key(ours, key_of).items():
            if key in their_ids and our_id not in matches and their_ids[key] not in taken:
                matches[our_id] = their_ids[key]
                taken.add(their_ids[key])
    return matches


def _match_rows(ours: Sequence[KnownCase], theirs: Sequence[KnownCase]) -> dict[str, str]:
    def key_of(case: KnownCase) -> Hashable:
        if not case.fingerprint:
            return None
        fingerprint = Fingerprint.read(case.fingerprint)
        return (case.eval, fingerprint.provider, fingerprint.row) if fingerprint.row else None

    their_ids = _ids_by_unique_key(theirs, key_of)
    return {our_id: their_ids[key] for key, our_id in _ids_by_unique_key(ours, key_of).items() if key in their_ids}


def match_numbered(ours: Sequence[KnownCase], theirs: Sequence[KnownCase]) -> dict[str, str]:
    """A run with no fingerprints kept nothing else of JUnit's namesakes."""
    numbered = {case.id for case in theirs if not case.fingerprint}
    return {case.id: case.numbered_ids[0] for case in ours if case.numbered_ids and case.numbered_ids[0] in numbered}


def _match_fingerprints(ours: Sequence[KnownCase], theirs: Sequence[KnownCase]) -> dict[str, str]:
    """On ever fewer parts, each time among the cases that are left."""
    matches: dict[str, str] = {}
    for column_parts, test_parts in product(_COLUMN_PARTS, _TEST_PARTS):
        taken = set(matches.values())
        ours = [case for case in ours if case.fingerprint and case.id not in matches]
        theirs = [case for case in theirs if case.fingerprint and case.id not in taken]
        key_of = partial(_parts_of, (*test_parts, *column_parts, "twin"))
        their_ids = _ids_by_unique_key(theirs, key_of)
        for key, our_id in _ids_by_unique_key(ours, key_of).items():
            if key in their_ids:
                matches[our_id] = their_ids[key]
    return matches


def _parts_of(names: Sequence[str], case: KnownCase) -> Hashable:
    fingerprint = Fingerprint.read(case.fingerprint)
    return " ".join([case.eval, *(getattr(fingerprint, name) for name in names)])


def _rows_that_may_have_moved(ours: Sequence[KnownCase], theirs: Sequence[KnownCase]) -> set[str]:
    """The ids of pytest's numbered rows whose digests are alike, in a table that is not the same on both sides."""
    our_tables, their_tables = _numbered_rows(ours), _numbered_rows(theirs)
    our_ids = {case.id for case in ours}
    moved: set[str] = set()
    for table, our_rows in our_tables.items():
        their_rows = their_tables.get(table, [])
        first_id, _ = table
        if first_id not in our_ids:  # pytest counts from 0, so these numbers are the team's own
            continue
        if len(our_rows) == len(their_rows) == 1:  # its digest tells it from the others
            continue
        their_ids = {row.details: row.id for row in their_rows if row.details}
        one_has_moved = any(their_ids.get(row.details or "", row.id) != row.id for row in our_rows)
        if one_has_moved or len(our_rows) != len(their_rows):
            moved.update(row.id for row in our_rows)
    return moved


def _numbered_rows(cases: Sequence[KnownCase]) -> dict[tuple[str, str], list[KnownCase]]:
    """By the id of their first row, and their digest."""
    tables = defaultdict(list)
    for case in cases:
        first_id, numbers = _ROW_NUMBER.subn(r"\g<1>0", case.id)
        if numbers and "::" in case.id:
            tables[first_id, case.digest].append(case)
    return tables


def _ids_by_unique_key(cases: Sequence[KnownCase], key_of: Callable[[KnownCase], Hashable]) -> dict[Hashable, str]:
    uses = Counter(map(key_of, cases))
    return {key_of(case): case.id for case in cases if key_of(case) is not None and uses[key_of(case)] == 1}
