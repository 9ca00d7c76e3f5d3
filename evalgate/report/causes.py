"""Groups cases by why they failed or could not run, so that a common cause does not bury a rare one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalgate.gate.decision import CaseResult
from evalgate.report.misses import Miss

_COMMON_SHARE = 0.1  # of one check's failures; a rarer likeness may be chance
_FEWEST_SIMILAR = 4  # fewer are worth a row each
_NUMBER = re.compile(r"[0-9][0-9.,]*")


@dataclass(frozen=True)
class Cause:
    cases: list[CaseResult]  # the first is its example
    identical: bool  # false: they failed the same checks, each in its own way


class _Symptom(NamedTuple):
    kind: str  # a check's name, or our words for an outage
    way: Hashable  # how it went wrong; null if that tells nothing
    sources: tuple[Hashable, ...]  # what it may share with cases that went wrong in another way


def failure_causes(cases: Sequence[CaseResult], misses: Callable[[CaseResult], Sequence[Miss]]) -> list[Cause]:
    return _grouped(cases, [[_of_miss(case, miss) for miss in misses(case)] for case in cases])


def outage_causes(cases: Sequence[CaseResult], said: Callable[[CaseResult], tuple[str, str | None]]) -> list[Cause]:
    """`said` gives our words for an outage, and the other side's."""
    return _grouped(cases, [[_Symptom(ours, hash(_shape(theirs or "")), (None,))] for ours, theirs in map(said, cases)])


def _shape(text: str) -> str:
    """Replies that differ only in their numbers are alike."""
    return _NUMBER.sub("0", " ".join(text[:1000].split()))


def _of_miss(case: CaseResult, miss: Miss) -> _Symptom:
    definition = (case.eval.id, miss.line)
    if miss.opaque:
        return _Symptom(miss.check, None, (definition if miss.line else _test_of(case),))
    if not (miss.sent or miss.line):  # another tool's test, whose message is all that there is
        return _Symptom(miss.check, hash(miss.got), (_test_of(case),))
    got = _shape(miss.got)
    names_what = miss.of_tools or miss.is_ban
    way = (got, miss.expected, miss.reason if miss.of_tools else None) if names_what else got
    return _Symptom(miss.check, hash(way) if any(map(str.isalpha, got)) else None, (hash(miss.expected), definition))


def _test_of(case: CaseResult) -> str:
    """Another tool's test, without its parameters."""
    return case.id.partition("[")[0]


def _grouped(cases: Sequence[CaseResult], symptoms: Sequence[Sequence[_Symptom]]) -> list[Cause]:
    """Cases share a cause only if all their symptoms match. Each kind has its largest cause before any has two."""
    groups: dict[tuple[frozenset[_Symptom], bool], list[CaseResult]] = defaultdict(list)
    for case, labels in zip(cases, _labelled(cases, symptoms), strict=True):
        groups[labels, case.eval.critical].append(case)
    seen: Counter[frozenset[str]] = Counter()
    ranked = []
    for (labels, _), members in sorted(groups.items(), key=lambda group: -len(group[1])):
        kinds = frozenset(label.kind for label in labels)
        ranked.append((seen[kinds], Cause(members, identical=not any(label.sources for label in labels))))
        seen[kinds] += 1
    return [cause for _, cause in sorted(ranked, key=lambda pair: pair[0])]


def _labelled(cases: Sequence[CaseResult], symptoms: Sequence[Sequence[_Symptom]]) -> Iterator[frozenset[_Symptom]]:
    """Cuts each symptom down to the closest likeness that it shares with enough others."""
    every = [symptom for own in symptoms for symptom in set(own)]
    kinds, ways = Counter(each.kind for each in every), Counter((each.kind, each.way) for each in every)

    def is_common(symptom: _Symptom) -> bool:
        return symptom.way is not None and ways[symptom[:2]] >= max(2, _COMMON_SHARE * kinds[symptom.kind])

    sources = Counter((each.kind, source) for each in every if not is_common(each) for source in each.sources)

    def label(case: CaseResult, symptom: _Symptom) -> _Symptom:
        if is_common(symptom):
            return _Symptom(symptom.kind, symptom.way, ())
        source = max(symptom.sources, key=lambda source: sources[symptom.kind, source])
        return _Symptom(symptom.kind, None, (source if sources[symptom.kind, source] >= _FEWEST_SIMILAR else case.key,))

    for case, own in zip(cases, symptoms, strict=True):
        yield frozenset(label(case, symptom) for symptom in own)
