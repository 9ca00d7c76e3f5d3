"""Holds each eval's checks against its labels."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from evalgate.base.errors import Inconclusive, RunError
from evalgate.base.frozen import frozen
from evalgate.base.json_values import digest_of
from evalgate.base.manifest import Agreement
from evalgate.base.records import Attempt, JudgeInfo, Turn
from evalgate.base.text import clip, counted, joined
from evalgate.baseline.baseline import Baseline
from evalgate.config.runtime import Machine
from evalgate.gate import agreement
from evalgate.producers.producer import RunContext
from evalgate.suite.types import Eval, Suite
from evalgate.trust.conversations import grade_conversations

_MOST_PRINTED = 10  # disagreements of each kind
_DISAGREEMENT_KINDS = ("wrongly_passed", "wrongly_failed", "ungraded")


@frozen
class Disagreement:
    case: str
    kind: str  # one of _DISAGREEMENT_KINDS
    message: str
    reply: str
    reason: str


@dataclass
class Calibration:
    """How the checks agree with the labels, by eval."""

    tables: dict[str, Agreement] = field(default_factory=dict)
    disagreements: dict[str, list[Disagreement]] = field(default_factory=lambda: defaultdict(list))

    def as_json(self) -> str:
        evals = {}
        for eval_id, table in self.tables.items():
            disagreements = [asdict(disagreement) for disagreement in self.disagreements[eval_id]]
            evals[eval_id] = agreement.figures_of(table) | {"disagreements": disagreements}
        return json.dumps({"schema": "evalgate/calibration/v1", "evals": evals}, indent=2) + "\n"

    def as_lines(self) -> Iterator[str]:
        for eval_id, table in self.tables.items():
            labels = counted(agreement.graded_rows(table), "label")
            agreed = agreement.share_agreed(table) or 0
            yield f"{eval_id}: agrees with {agreed:.1%} of {labels}; {_describe_kappa(table)}"
            for kind in _DISAGREEMENT_KINDS:
                yield f"  {getattr(table, kind):,} {kind.replace('_', ' ')}"
                rows = [row for row in self.disagreements[eval_id] if row.kind == kind]
                for row in rows[:_MOST_PRINTED]:
                    yield f"    {row.case}: {_one_line(row.reply)}"
                    yield f"      {_one_line(row.reason)}"


def calibrate(
    suite: Suite, judges: Mapping[str, JudgeInfo], machine: Machine, known: Sequence[Agreement] = ()
) -> Calibration:
    """Grades the labelled replies. An earlier result in `known` serves as long as all that it rests on is unchanged."""
    evals = labelled_evals(suite)
    digests = {eval_.id: _digest(eval_, suite, judges) for eval_ in evals}
    reusable = {table.digest: table for table in known if not table.ungraded}
    due = [eval_ for eval_ in evals if digests[eval_.id] not in reusable]

    calibration = Calibration()
    cells: dict[str, Counter[str]] = defaultdict(Counter)  # by eval
    for attempt, cell in _grade_labelled(due, suite, machine):
        cells[attempt.case.eval][cell] += 1
        if cell in _DISAGREEMENT_KINDS:
            calibration.disagreements[attempt.case.eval].append(_disagreement(attempt, cell))

    for eval_ in evals:
        assert eval_.labelled
        digest = digests[eval_.id]
        if digest in reusable:
            calibration.tables[eval_.id] = reusable[digest]
            continue
        counts = cells[eval_.id]
        counts["ungraded"] += len(eval_.labelled.cases) - counts.total()  # the rows that grading never got to
        calibration.tables[eval_.id] = Agreement(digest=digest, **counts)
    return calibration


def labelled_evals(suite: Suite) -> list[Eval]:
    return [eval_ for eval_ in suite.evals if eval_.labelled and not eval_.skip]


def why_checks_are_not_trusted(run: RunContext, baselines: Sequence[Baseline], min_kappa: float) -> RunError | None:
    """The error that ends a run whose checks do not reach `min_kappa`. What it measures goes into the manifest."""
    known: list[Agreement] = []
    for baseline in baselines:
        known += baseline.known_agreement()
    known += run.store.manifest.execution.agreement.values()  # of a resumed run
    try:
        tables = calibrate(run.suite, run.store.manifest.plan.judges, run.machine, known).tables
    except RunError as error:
        return error
    run.store.update_execution(agreement=tables)
    problems = agreement.min_kappa_problems(tables, min_kappa)
    if problems:
        return Inconclusive.of(problems[:1])
    return None


def _digest(eval_: Eval, suite: Suite, judges: Mapping[str, JudgeInfo]) -> str:
    """Of all that an eval's agreement rests on: the labels, the checks, their code and the judges."""
    assert eval_.labelled
    cases = [case.digest for case in eval_.labelled.cases]
    graders = {grader: judge.digest for grader, judge in judges.items()}
    return digest_of([eval_.id, eval_.labelled.lineage.sha256, cases, eval_.imports_digest, graders, suite.gate.strict])


def _grade_labelled(evals: Sequence[Eval], suite: Suite, machine: Machine) -> Iterator[tuple[Attempt, str]]:
    """The attempt of each labelled reply, with the field of `Agreement` that counts it."""
    if not evals:
        return
    on_labelled_rows = []
    conversations: dict[str, list[Turn]] = {}
    is_good = {}  # by eval and case, as people labelled it
    for eval_ in evals:
        assert eval_.labelled
        on_labelled_rows.append(replace(eval_, cases=eval_.labelled.cases))
        is_good[eval_.id] = eval_.labelled.good
        for case_id, turn in eval_.labelled.answers.items():
            conversations[case_id] = [turn]
    for attempt in grade_conversations(suite, on_labelled_rows, conversations, machine):
        yield attempt, _cell_of(attempt, is_good=is_good[attempt.case.eval][attempt.case.id])


def _cell_of(attempt: Attempt, *, is_good: bool) -> str:
    if attempt.disposition not in ("passed", "behavior_failure"):
        return "ungraded"
    if _passed(attempt):
        return "both_passed" if is_good else "wrongly_passed"
    return "wrongly_failed" if is_good else "both_failed"


def _passed(attempt: Attempt) -> bool:
    """Soft checks count where there are no others, as for a judge that gates by a threshold."""
    if attempt.disposition != "passed":
        return False
    if all(check.soft for check in attempt.checks):
        return not any(check.passed is False for check in attempt.checks)
    return True


def _disagreement(attempt: Attempt, kind: str) -> Disagreement:
    not_passed = [check for check in attempt.checks if not check.passed]
    shown = not_passed or attempt.checks
    reason = "; ".join(joined(": ", check.name, check.reason or check.expected) for check in shown)
    if not reason and attempt.fault:
        reason = attempt.fault.message
    if not attempt.turns:
        return Disagreement(attempt.case.id, kind, "", "", reason)
    turn = attempt.turns[-1]
    return Disagreement(attempt.case.id, kind, turn.message, turn.reply, reason)


def _describe_kappa(table: Agreement) -> str:
    kappa = agreement.kappa(table)
    interval = agreement.kappa_interval(table)
    if kappa is None or interval is None:
        return "no kappa, which needs graded labels of both kinds"
    low, high = interval
    return f"kappa {kappa:.3f} (95% interval {low:.2f} to {high:.2f})"


def _one_line(text: str) -> str:
    return clip(" ".join(text.split()), 160)
