"""Groups cases by why they failed or could not run, so that a common cause does not bury a rare one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from evalgate.base.frozen import frozen
from evalgate.gate.decision import CaseResult
from evalgate.report.misses import Miss

_COMMON_SHARE = 0.1  # of one check's failures; a rarer likeness may be chance
_FEWEST_SIMILAR = 4  # fewer are worth a row each
_NUMBER = re.compile(r"[0-9][0-9.,]*")


@frozen
class Cause:
    cases: list[CaseResult]  # the first is its example
    identical: bool  # false: they failed the same checks, each in its own way


class _Symptom(NamedTuple):
    kind: str  # a check's name, or our words for an outage
    way: Hashable  # how it went wrong; None if that tells nothing
    sources: tuple[Hashable, ...]  # what it may share with cases that went wrong in another way


def failure_causes(cases: Sequence[CaseResult], misses_of: Callable[[CaseResult], Sequence[Miss]]) -> list[Cause]:
    symptoms_by_case = []
    for case in cases:
        symptoms_by_case.append([_symptom_of(case, miss) for miss in misses_of(case)])
    return _group(cases, symptoms_by_case)


def outage_causes(
    cases: Sequence[CaseResult], cause_of: Callable[[CaseResult], str], detail_of: Callable[[CaseResult], str | None]
) -> list[Cause]:
    """`cause_of` gives our words for an outage, and `detail_of` the other side's."""
    symptoms_by_case = []
    for case in cases:
        way = hash(_shape(detail_of(case) or ""))
        symptoms_by_case.append([_Symptom(cause_of(case), way, sources=(None,))])
    return _group(cases, symptoms_by_case)


def _shape(text: str) -> str:
    """The text with every number as 0, since replies that differ only in their numbers are alike."""
    return _NUMBER.sub("0", " ".join(text[:1000].split()))


def _symptom_of(case: CaseResult, miss: Miss) -> _Symptom:
    definition = (case.eval.id, miss.line)
    if miss.opaque:
        source = definition if miss.line else _test_name(case)
        return _Symptom(miss.check, None, sources=(source,))
    if not (miss.sent or miss.line):  # an external suite's test, which has no conversation
        return _Symptom(miss.check, hash((miss.expected, miss.got, miss.reason)), sources=(_test_name(case),))
    return _Symptom(miss.check, _way_of(miss), sources=(hash(miss.expected), definition))


def _way_of(miss: Miss) -> int | None:
    """A hash of how the check failed; None for an answer without letters, whose shape tells nothing."""
    got = _shape(miss.got)
    if not any(character.isalpha() for character in got):
        return None
    # For a tool check or a ban, it is the expectation that names what went wrong.
    if miss.of_tools:
        return hash((got, miss.expected, miss.reason))
    if miss.is_ban:
        return hash((got, miss.expected, None))
    return hash(got)


def _test_name(case: CaseResult) -> str:
    """The id of an external suite's test, without its parameters."""
    return case.id.partition("[")[0]


def _group(cases: Sequence[CaseResult], symptoms_by_case: Sequence[Sequence[_Symptom]]) -> list[Cause]:
    """Cases share a cause only if all their symptoms match. Each kind has its largest cause before any has two."""
    groups: dict[tuple[frozenset[_Symptom], bool], list[CaseResult]] = defaultdict(list)
    for case, likenesses in zip(cases, _likenesses(cases, symptoms_by_case), strict=True):
        groups[likenesses, case.eval.critical].append(case)

    largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
    larger_causes: Counter[frozenset[str]] = Counter()  # by the kinds of their symptoms
    ranked = []
    for (likenesses, _), members in largest_first:
        kinds = frozenset(likeness.kind for likeness in likenesses)
        identical = not any(likeness.sources for likeness in likenesses)
        ranked.append((larger_causes[kinds], Cause(members, identical)))
        larger_causes[kinds] += 1
    ranked.sort(key=lambda pair: pair[0])
    return [cause for _, cause in ranked]


def _likenesses(
    cases: Sequence[CaseResult], symptoms_by_case: Sequence[Sequence[_Symptom]]
) -> Iterator[frozenset[_Symptom]]:
    """Each case's symptoms, cut down to the closest likeness that each shares with enough others."""
    all_symptoms: list[_Symptom] = []
    for symptoms in symptoms_by_case:
        all_symptoms += set(symptoms)
    kind_counts = Counter(symptom.kind for symptom in all_symptoms)
    way_counts = Counter((symptom.kind, symptom.way) for symptom in all_symptoms)

    def has_common_way(symptom: _Symptom) -> bool:
        enough = max(2, _COMMON_SHARE * kind_counts[symptom.kind])
        return symptom.way is not None and way_counts[symptom.kind, symptom.way] >= enough

    source_counts: Counter[tuple[str, Hashable]] = Counter()
    for symptom in all_symptoms:
        if not has_common_way(symptom):
            for source in symptom.sources:
                source_counts[symptom.kind, source] += 1

    def likeness(case: CaseResult, symptom: _Symptom) -> _Symptom:
        if has_common_way(symptom):
            return _Symptom(symptom.kind, symptom.way, sources=())
        commonest = max(symptom.sources, key=lambda source: source_counts[symptom.kind, source])
        if source_counts[symptom.kind, commonest] >= _FEWEST_SIMILAR:
            return _Symptom(symptom.kind, None, sources=(commonest,))
        return _Symptom(symptom.kind, None, sources=(case.key,))  # like no other case

    for case, symptoms in zip(cases, symptoms_by_case, strict=True):
        yield frozenset(likeness(case, symptom) for symptom in symptoms)
