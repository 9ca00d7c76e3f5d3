"""Tells which of the base branch's cases is the same as one of this run's, though it may be edited or renamed."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from evalgate.suite.types import Case, Eval

# A later twin's `~2`, pytest's `[row0]` for a parameter with no id, and promptfoo's `[prompt 2]`.
_FROM_POSITION = re.compile(r"~\d+$|[\[-][A-Za-z_]+\d+[\]-]|\[prompt \d+")
_ROW_NUMBER = re.compile(r"(?<=[\[-])([A-Za-z_]+)\d+(?=[\]-])")


class KnownCase(NamedTuple):
    id: str
    eval: str
    digest: str
    messages: tuple[str, ...] = ()  # empty if unknown
    details: str | None = None  # a digest of what `digest` leaves out; None if nothing, or if unknown

    @classmethod
    def of(cls, eval_: Eval, case: Case) -> "KnownCase":
        return cls(case.id, eval_.id, case.digest, tuple(step.message for step in case.steps), case.details)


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
        _by_own_id,
        lambda case: (case.eval, case.messages) if case.messages else None,
        lambda case: case.messages or None,
    )
    matches: dict[str, str] = {}
    taken: set[str] = set()
    for key_of in keys:
        if len(matches) in (len(ours), len(theirs)):
            break
        their_ids = _ids_by_unique_key(theirs, key_of)
        for key, our_id in _ids_by_unique_key(ours, key_of).items():
            if key in their_ids and our_id not in matches and their_ids[key] not in taken:
                matches[our_id] = their_ids[key]
                taken.add(their_ids[key])
    return matches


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
