"""That the suite itself changed, in the words that every output shares."""

from collections.abc import Iterator

from evalgate.base.text import clip, counted, listed
from evalgate.gate.decision import SuiteEdits

_MOST_CHARACTERS = 800  # of one list


def edits_in_brief(edits: SuiteEdits) -> str | None:
    """Such as "the suite changed: 2 cases removed, 1 case edited"."""
    parts = [f"{counted(len(cases), 'case')} {kind}" for kind, cases in _cases(edits).items()]
    parts += ["looser rules"] if edits.rules else []
    parts += ["another judge"] if edits.judges else []
    parts += [f"{counted(len(edits.files), 'file')} touched"] if edits.files else []
    return f"the suite changed: {', '.join(parts)}" if parts else None


def edits_in_full(edits: SuiteEdits) -> Iterator[str]:
    named = {kind.capitalize(): cases for kind, cases in _cases(edits).items()}
    for label, names in (named | {"This pull request touches": edits.files}).items():
        shown = [clip(name, 120) for name in names[:50]]
        while len(listed(shown)) > _MOST_CHARACTERS:
            shown.pop()
        if shown:
            yield f"{label}: {listed(shown)}" + (
                f" and {len(names) - len(shown):,} more." if names[len(shown) :] else "."
            )
    yield from (*edits.rules, *edits.judges)


def _cases(edits: SuiteEdits) -> dict[str, tuple[str, ...]]:
    kinds = {"removed": edits.removed, "edited": edits.edited, "newly skipped": edits.skipped}
    return {kind: cases for kind, cases in kinds.items() if cases}
