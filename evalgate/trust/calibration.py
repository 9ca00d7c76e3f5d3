"""Holds each eval's checks against its labels."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from evalgate.base.json_values import digest_of
from evalgate.base.records import Agreement, Attempt, JudgeInfo
from evalgate.base.text import clip, counted, joined
from evalgate.gate import agreement
from evalgate.suite.types import Eval, Suite
from evalgate.trust.given import Given, GradeGiven, suite_of

_MOST_PRINTED = 10
# By what people said, and then what the checks did.
_CELLS = {
    (True, True): "both_passed",
    (False, False): "both_failed",
    (False, True): "wrongly_passed",
    (True, False): "wrongly_failed",
}


@dataclass(frozen=True)
class Disagreement:
    case: str
    kind: str  # wrongly_passed, wrongly_failed or ungraded
    message: str
    reply: str
    reason: str


@dataclass
class Calibration:
    tables: dict[str, Agreement] = field(default_factory=dict)  # this and the next by eval
    disagreements: dict[str, list[Disagreement]] = field(default_factory=lambda: defaultdict(list))


def calibrate(
    suite: Suite, judges: Mapping[str, JudgeInfo], grade: GradeGiven, known: Sequence[Agreement] = ()
) -> Calibration:
    """`known` are earlier results, each of which serves for as long as all that it rests on is unchanged."""
    labelled = {eval_.id: (eval_, eval_.labelled) for eval_ in suite.evals if eval_.labelled and not eval_.skip}
    digests = {name: _digest(eval_, suite, judges) for name, (eval_, _) in labelled.items()}
    reusable = {table.digest: table for table in known if not table.ungraded}
    due = {name: pair for name, pair in labelled.items() if digests[name] not in reusable}
    evals = [replace(eval_, cases=labels.cases) for eval_, labels in due.values()]
    answers = {case: [turn] for _, labels in due.values() for case, turn in labels.answers.items()}
    calibration, cells = Calibration(), defaultdict[str, Counter[str]](Counter)
    for attempt in grade(Given(suite_of(evals, suite), answers)) if due else ():
        passed, name = _verdict(attempt), attempt.case.eval
        cell = "ungraded" if passed is None else _CELLS[due[name][1].good[attempt.case.id], passed]
        cells[name][cell] += 1
        if not cell.startswith("both"):
            calibration.disagreements[name].append(_disagreement(attempt, cell))
    for name, (_, labels) in labelled.items():
        cells[name]["ungraded"] += len(labels.cases) - cells[name].total()
        calibration.tables[name] = reusable.get(digests[name]) or Agreement(digest=digests[name], **cells[name])
    return calibration


def _digest(eval_: Eval, suite: Suite, judges: Mapping[str, JudgeInfo]) -> str:
    assert eval_.labelled
    cases, graders = (
        [case.digest for case in eval_.labelled.cases],
        {name: each.digest for name, each in judges.items()},
    )
    return digest_of([eval_.id, eval_.labelled.lineage.sha256, cases, eval_.imports_digest, graders, suite.gate.strict])


def _verdict(attempt: Attempt) -> bool | None:
    """Soft checks count where there are no others, as for a judge that gates by a threshold."""
    if attempt.disposition not in ("passed", "behavior_failure"):
        return None
    only_soft = all(check.soft for check in attempt.checks)
    return attempt.disposition == "passed" and not (only_soft and any(each.passed is False for each in attempt.checks))


def _disagreement(attempt: Attempt, kind: str) -> Disagreement:
    failed = [check for check in attempt.checks if not check.passed]
    reasons = (joined(": ", check.name, check.reason or check.expected) for check in failed or attempt.checks)
    reason = "; ".join(reasons) or (attempt.fault.message if attempt.fault else "")
    turn = attempt.turns[-1] if attempt.turns else None
    return Disagreement(attempt.case.id, kind, turn.message if turn else "", turn.reply if turn else "", reason)


def as_json(calibration: Calibration) -> str:
    evals = {
        name: agreement.figures_of(table) | {"disagreements": list(map(asdict, calibration.disagreements[name]))}
        for name, table in calibration.tables.items()
    }
    return json.dumps({"schema": "evalgate/calibration/v1", "evals": evals}, indent=2) + "\n"


def in_lines(calibration: Calibration) -> Iterator[str]:
    for name, table in calibration.tables.items():
        kappa, interval = agreement.kappa(table), agreement.kappa_interval(table)
        beyond_chance = "no kappa, which needs graded labels of both kinds"
        if kappa is not None and interval:
            beyond_chance = f"kappa {kappa:.3f} (95% interval {interval[0]:.2f} to {interval[1]:.2f})"
        agreed = f"{agreement.share(table) or 0:.1%} of {counted(agreement.graded(table), 'label')}"
        yield f"{name}: agrees with {agreed}; {beyond_chance}"
        for kind in ("wrongly_passed", "wrongly_failed", "ungraded"):
            yield f"  {getattr(table, kind):,} {kind.replace('_', ' ')}"
            for each in [each for each in calibration.disagreements[name] if each.kind == kind][:_MOST_PRINTED]:
                yield f"    {each.case}: {_one_line(each.reply)}\n      {_one_line(each.reason)}"


def _one_line(text: str) -> str:
    return clip(" ".join(text.split()), 160)
