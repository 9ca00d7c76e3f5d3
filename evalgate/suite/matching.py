"""Tells which of the base branch's cases is the same as one of this run's, though it may be edited or renamed."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from evalgate.suite.types import Case, Eval

# A later twin's `~2`, pytest's `[row0]` for a parameter with no id, and promptfoo's `[prompt 2]`.
_FROM_POSITION = re.compile(r"~\d+$|[\[-][A-Za-z_]+\d+[\]-]|\[prompt \d+")


class KnownCase(NamedTuple):
    id: str
    eval: str
    digest: str
    messages: tuple[str, ...] = ()  # empty if unknown

    @classmethod
    def of(cls, eval_: Eval, case: Case) -> "KnownCase":
        return cls(case.id, eval_.id, case.digest, tuple(step.message for step in case.steps))


def _by_own_id(case: KnownCase) -> Hashable:
    is_from_position = case.id != case.eval and not case.messages and _FROM_POSITION.search(case.id)
    return None if is_from_position else case.id


# The surest first. A key of None matches nothing.
_KEYS: tuple[Callable[[KnownCase], Hashable], ...] = (
    lambda case: (case.id, case.digest),
    lambda case: case.digest,
    _by_own_id,
    lambda case: (case.eval, case.messages) if case.messages else None,
    lambda case: case.messages or None,
)


def match_cases(ours: Sequence[KnownCase], theirs: Sequence[KnownCase]) -> dict[str, str]:
    """Their id by ours. Two cases match on a key that no other case has, on either side."""
    matches: dict[str, str] = {}
    taken: set[str] = set()
    for key_of in _KEYS:
        if len(matches) in (len(ours), len(theirs)):
            break
        their_ids = _ids_by_unique_key(theirs, key_of)
        for key, our_id in _ids_by_unique_key(ours, key_of).items():
            if key in their_ids and our_id not in matches and their_ids[key] not in taken:
                matches[our_id] = their_ids[key]
                taken.add(their_ids[key])
    return matches


def _ids_by_unique_key(cases: Sequence[KnownCase], key_of: Callable[[KnownCase], Hashable]) -> dict[Hashable, str]:
    uses = Counter(map(key_of, cases))
    return {key_of(case): case.id for case in cases if key_of(case) is not None and uses[key_of(case)] == 1}
