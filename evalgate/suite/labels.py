"""An eval's `labels`: replies that people have marked as good or bad."""

from collections.abc import Callable
from dataclasses import replace

from evalgate.base.errors import AttemptFailed, UsageError
from evalgate.base.json_values import as_text, is_blank
from evalgate.config.columns import Columns, column_key
from evalgate.datasets.rows import Dataset, Row, RowProblems
from evalgate.suite.types import Case, Labelled
from evalgate.targets.config import TargetConfig
from evalgate.targets.protocols.recorded import NAME_REPLY_COLUMN, Recorded, RecordedRow

LABEL = "label"
CONTEXT = "retrieved_context"
TOOL_CALLS = "tool_calls"
_GOOD = {"pass": True, "yes": True, "true": True, "1": True, "fail": False, "no": False, "false": False, "0": False}


def labelled(dataset: Dataset, cases_of: Callable[[Dataset], tuple[Case, ...]], notes: list[str]) -> Labelled:
    """The cases, answers and labels in a file of labels. Adds its warnings to `notes`, and raises UsageError."""
    problems = RowProblems(dataset.lineage.source)
    rows, labels = _split_off_labels(dataset, problems)
    cases = tuple(replace(case, skip=None) for case in cases_of(replace(dataset, rows=rows)))
    config = _recorded_target(rows)
    if problem := Recorded(config).why_unanswerable(cases, max(map(_fewest_turns, cases))):
        if problem.advice == NAME_REPLY_COLUMN:  # `labels` has no `reply` key
            raise UsageError(problem.cause, where=problems.source)
        raise UsageError(problem.cause, problem.advice, where=problems.source)
    answers = {}
    good = {}
    for case, row, is_good in zip(cases, rows, labels, strict=True):
        good[case.id] = is_good
        try:
            answers[case.id] = RecordedRow(config, case).turn(may_be_empty=True)
        except AttemptFailed as failure:
            problems.refuse(row.number, str(failure))
    notes += problems.conclude()
    return Labelled(cases, answers, good, dataset.lineage)


def _fewest_turns(case: Case) -> int:
    if case.simulation:
        return len(case.steps) + 1
    return len(case.steps)


def _recorded_target(rows: list[Row]) -> TargetConfig:
    """A `recorded` target that reads the context and the tool calls, if these rows have such columns."""
    columns: set[str] = set()
    for row in rows:
        columns.update(map(column_key, row.values))
    context = None
    if CONTEXT in columns:
        context = CONTEXT
    elif "context" in columns:
        context = "context"
    tool_calls = TOOL_CALLS if TOOL_CALLS in columns else None
    return TargetConfig.model_construct(context=context, tool_calls=tool_calls)


def _split_off_labels(dataset: Dataset, problems: RowProblems) -> tuple[list[Row], list[bool]]:
    """The rows that have a label, and whether each is good. The label is taken out, so that no check can read it."""
    rows = []
    labels = []
    for row in dataset.rows:
        label = Columns(row.values).get(LABEL)
        if is_blank(label):
            problems.warn(row.number, f"has no `{LABEL}`, and is left out")
            continue
        word = as_text(label).strip().lower().removesuffix(".0")
        if word not in _GOOD:
            cause = f"`{LABEL}` is not pass or fail, yes or no, true or false, or 1 or 0"
            problems.refuse(row.number, cause, "Correct it")
            continue
        values = {column: cell for column, cell in row.values.items() if column_key(column) != LABEL}
        rows.append(replace(row, values=values))
        labels.append(_GOOD[word])
    if not rows:
        raise problems.fatal(f"no row has a `{LABEL}`", "Add that column, with pass or fail in it")
    return rows, labels
