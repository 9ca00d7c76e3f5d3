"""Turns one eval, and its dataset's rows, into cases."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from evalgate.base.errors import UsageError
from evalgate.base.json_values import as_text, digest_of, is_blank
from evalgate.checks.assertion import Assertion
from evalgate.checks.check import Check
from evalgate.checks.grading import prepare
from evalgate.config.columns import WHOLE_ROW, Columns, row_digest
from evalgate.config.yaml_source import Document, Location
from evalgate.datasets.rows import Dataset, Row, listed_rows
from evalgate.suite.patterns import CheckPattern, Mistake, TurnPattern, definition_of
from evalgate.suite.schema import EvalConfig
from evalgate.suite.types import Case, Step

MOST_ROW_PROBLEMS = 10


def case_digest(definition: str, content: str) -> str:
    return hashlib.sha256(f"{definition}{content}".encode()).hexdigest()[:16]


class CaseNames:
    """Inserting a row, or editing a note, renames no case."""

    def __init__(self, eval_id: str, location: Location) -> None:
        self._eval_id = eval_id
        self._location = location
        self._copies: Counter[str] = Counter()
        self._own_ids: dict[str, tuple[int, str]] = {}

    def name(self, row: Columns, number: int, content: str) -> str:
        """Identical rows all run, but two different ones cannot claim one id."""
        row_id = content[:10]
        if not is_blank(own := row.get("id")):
            row_id = " ".join(as_text(own).split())
            first, first_content = self._own_ids.setdefault(row_id, (number, content))
            if first_content != content:
                raise Mistake(self._location, f"the id `{row_id}` is also that of row {first}. Give each row its own")
        self._copies[row_id] = copy = self._copies.get(row_id, 0) + 1
        return f"{self._eval_id}/{row_id}{f'~{copy}' if copy > 1 else ''}"


class CaseBuilder:
    """For an eval in YAML."""

    def __init__(self, config: EvalConfig, document: Document, location: Location) -> None:
        self._id = config.id
        self._document = document
        self._location = location
        self.problems: list[str] = []
        self._turns: list[TurnPattern] = []
        closing = self._checks(config.assertions, location)
        for index, turn in enumerate(config.turns):
            at = (*location, "turns", index)
            checks = self._checks(turn.assertions, at) + (closing if index == len(config.turns) - 1 else [])
            with self._noting():
                self._turns.append(TurnPattern(turn.send, config.tool_results | turn.tool_results, checks, at))
        if not config.turns:
            with self._noting():
                self._turns.append(TurnPattern(config.send, config.tool_results, closing, location))
        self._digest = digest_of([turn.definition for turn in self._turns])
        self._checked_columns = {name for turn in self._turns for check in turn.checks for name in check.columns}

    def _checks(self, specs: Sequence[Assertion], at: Location) -> list[CheckPattern]:
        patterns = []
        for index, spec in enumerate(specs):
            with self._noting():
                patterns.append(CheckPattern(spec, self._document, (*at, "assert", index)))
        return patterns

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except Mistake as mistake:
            self.problems.append(f"{self._document.where(mistake.location)}: {mistake.message}")
        except UsageError as error:
            self.problems += error.problems

    def columns(self) -> set[str]:
        """Those that the eval names, and those that its checks read without being told to."""
        return self._checked_columns.union(*(turn.columns for turn in self._turns))

    def doubts(self) -> Iterator[str]:
        """Known once the cases are built."""
        for check in (check for turn in self._turns for check in turn.checks):
            yield from (f"{self._document.where(check.location)}: `{check.spec.kind}`: {it}." for it in check.doubts)

    def build(self, dataset: Dataset | None, target_columns: Collection[str]) -> tuple[Case, ...]:
        """Raises UsageError with all that is wrong, in the eval and in its rows."""
        cases: list[Case] = []
        if not self.problems:
            with self._noting():
                columns = self.columns().union(target_columns)
                cases += self._row_cases(dataset, columns) if dataset else [self._case(self._id, Row({}, 0), "")]
        if self.problems:
            raise UsageError(*self.problems)
        return tuple(cases)

    def _row_cases(self, dataset: Dataset, columns: set[str]) -> Iterator[Case]:
        names = CaseNames(self._id, (*self._location, "dataset"))
        rows_by_mistake: dict[tuple[Location, str], list[int]] = {}
        for row in dataset.rows:
            values = Columns(row.values)
            try:
                content = row_digest(values, columns.union(self._turns[0].implied_columns(values)))
                yield self._case(names.name(values, row.number, content), row, content)
            except Mistake as mistake:
                rows_by_mistake.setdefault((mistake.location, mistake.message), []).append(row.number)
                if mistake.costly or len(rows_by_mistake) >= MOST_ROW_PROBLEMS:
                    break
        for (location, message), rows in rows_by_mistake.items():
            place = f"{dataset.lineage.source}, {listed_rows(rows)}"
            self.problems.append(f"{self._document.where(location)}: {place}: {message}")

    def _case(self, case_id: str, row: Row, content: str) -> Case:
        values = Columns(row.values)
        steps: list[Step] = []
        system = None
        for turn in self._turns:
            own_system, own_steps = turn.fill(values, from_dataset=bool(row.number))
            system = system or own_system
            steps += own_steps
        if row.assertions:
            last = steps.pop()
            steps.append(Step(last.message, (*last.checks, *map(self._own_check, row.assertions)), last.tool_results))
            content += digest_of([definition_of(spec) for spec in row.assertions])
        if not any(step.checks for step in steps):
            raise Mistake(self._location, f"eval `{self._id}` has no check, so it cannot fail. Add one under `assert`")
        digest = case_digest(self._digest, content)
        return Case(case_id, digest, tuple(steps), row=values, system=system, checked_columns=self._checked_columns)

    def _own_check(self, spec: Assertion) -> Check:
        try:
            return Check(spec, prepare(spec, getattr(spec, spec.kind)), line=self._document.line(self._location))
        except ValueError as error:
            raise Mistake((*self._location, "dataset"), error) from None


def script_cases(eval_id: str, code_digest: str, dataset: Dataset | None) -> tuple[Case, ...]:
    """For an eval in Python, which may read any column."""
    if dataset is None:
        return (Case(eval_id, case_digest(code_digest, ""), row=Columns({})),)
    names = CaseNames(eval_id, ())
    cases = []
    for row in dataset.rows:
        values = Columns(row.values)
        content = row_digest(values, {WHOLE_ROW})
        try:
            if row.assertions:
                raise Mistake((), "an eval in Python does not run a row's own assertions. Use this file in a YAML eval")
            cases.append(Case(names.name(values, row.number, content), case_digest(code_digest, content), row=values))
        except Mistake as mistake:
            raise UsageError(f"{dataset.lineage.source}, row {row.number}: {mistake.message}") from None
    return tuple(cases)
