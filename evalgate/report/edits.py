"""That the suite itself changed, in the words that every output shares."""

from collections.abc import Iterator, Sequence

from evalgate.base.text import clip, counted, listed
from evalgate.gate.decision import SuiteEdits

# Of one list of names.
_MOST_NAMES = 50
_MOST_CHARACTERS = 800


def edits_in_brief(edits: SuiteEdits) -> str | None:
    """Such as "the suite changed: 2 cases removed, 1 case edited"."""
    parts = []
    for kind, cases in _cases_by_kind(edits).items():
        if cases:
            parts.append(f"{counted(len(cases), 'case')} {kind}")
    if edits.rules:
        parts.append("looser rules")
    if edits.judges:
        parts.append("another judge")
    if edits.files:
        parts.append(f"{counted(len(edits.files), 'file')} touched")
    if not parts:
        return None
    return f"the suite changed: {', '.join(parts)}"


def edits_in_full(edits: SuiteEdits) -> Iterator[str]:
    """A sentence for each kind of edit."""
    for kind, cases in _cases_by_kind(edits).items():
        if cases:
            yield f"{kind.capitalize()}: {_list_in_words(cases)}."
    if edits.files:
        yield f"This pull request touches: {_list_in_words(edits.files)}."
    yield from edits.rules
    yield from edits.judges


def cases_named_in_edits(edits: SuiteEdits) -> set[str]:
    """The ids of this run's cases that `edits_in_full` spells out."""
    return {*_names_that_fit(edits.edited), *_names_that_fit(edits.skipped)}


def _cases_by_kind(edits: SuiteEdits) -> dict[str, tuple[str, ...]]:
    return {"removed": edits.removed, "edited": edits.edited, "newly skipped": edits.skipped}


def _list_in_words(names: Sequence[str]) -> str:
    shown = _names_that_fit(names)
    if len(shown) < len(names):
        return f"{listed(shown)} and {len(names) - len(shown):,} more"
    return listed(shown)


def _names_that_fit(names: Sequence[str]) -> list[str]:
    shown = [clip(name, 120) for name in names[:_MOST_NAMES]]
    while len(listed(shown)) > _MOST_CHARACTERS:
        shown.pop()
    return shown
