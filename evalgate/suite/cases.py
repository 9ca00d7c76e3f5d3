"""Turns one eval, and its dataset's rows, into cases."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.json_values import as_text, digest_of, is_blank
from evalgate.checks.assertion import Assertion
from evalgate.checks.check import Check
from evalgate.checks.grading import prepare
from evalgate.config.columns import WHOLE_ROW, Columns, column_key, row_digest
from evalgate.config.yaml_source import Document, Location
from evalgate.datasets.rows import Dataset, Row, listed_rows
from evalgate.suite.patterns import CheckPattern, Mistake, TurnPattern, definition_of
from evalgate.suite.rows import RowPattern
from evalgate.suite.schema import EvalConfig
from evalgate.suite.types import Case, FunctionLoader, Step

MOST_ROW_PROBLEMS = 10


def case_digest(definition: str, content: str) -> str:
    return hashlib.sha256(f"{definition}{content}".encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Rows:
    """How an eval's rows become cases, apart from their messages and checks."""

    pattern: RowPattern
    functions: Sequence[str]  # the digests of its setup and teardown
    by_number: bool = False  # names them by their rows' numbers

    @cached_property
    def digest(self) -> str:
        parts = [*self.pattern.definition, *self.functions]
        return digest_of(parts) if parts else ""

    def fill(self, row: Columns, location: Location) -> dict[str, Any]:
        try:
            return self.pattern.fill(row)
        except ValueError as error:
            raise Mistake(location, error) from None


def _content(row: Columns, columns: set[str], traits: set[str]) -> str:
    """A column that only tags or describes a row is no part of it, even where all the others are."""
    if WHOLE_ROW not in columns or not traits:
        return row_digest(row, columns)
    aside = set(map(column_key, traits)) - set(map(column_key, columns))
    return row_digest(row, [name for name in row if column_key(name) not in aside])


class CaseNames:
    """Inserting a row, or editing a note, renames no case."""

    def __init__(self, eval_id: str, location: Location, *, by_number: bool = False) -> None:
        self._by_number = by_number
        self._eval_id = eval_id
        self._location = location
        self._copies: Counter[str] = Counter()
        self._own_ids: dict[str, tuple[int, str]] = {}

    def name(self, row: Columns, number: int, content: str) -> str:
        """Identical rows all run, but two different ones cannot claim one id."""
        if self._by_number:
            return f"{self._eval_id}/row {number}"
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

    def __init__(self, config: EvalConfig, document: Document, location: Location, functions: FunctionLoader) -> None:
        self._functions = functions
        self._id = config.id
        self._document = document
        self._location = location
        self.problems: list[str] = []
        self._turns: list[TurnPattern] = []
        goal = (
            [Assertion.model_validate({"goal": config.simulate.goal, "scope": "conversation"})]
            if config.simulate
            else []
        )
        closing = self._checks([*config.assertions, *goal], location)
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
                patterns.append(CheckPattern(spec, self._document, (*at, "assert", index), self._functions))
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

    def build(self, dataset: Dataset | None, target_columns: Collection[str], rows: Rows) -> tuple[Case, ...]:
        """Raises UsageError with all that is wrong, in the eval and in its rows."""
        cases: list[Case] = []
        if not self.problems:
            with self._noting():
                columns = self.columns().union(target_columns, rows.pattern.sent_columns)
                cases += (
                    self._row_cases(dataset, columns, rows) if dataset else [self._case(self._id, Row({}, 0), "", rows)]
                )
        if self.problems:
            raise UsageError(*self.problems)
        return tuple(cases)

    def _row_cases(self, dataset: Dataset, columns: set[str], rows: Rows) -> Iterator[Case]:
        names = CaseNames(self._id, (*self._location, "dataset"), by_number=rows.by_number)
        traits = rows.pattern.trait_columns(with_description=True)
        rows_by_mistake: dict[tuple[Location, str], list[int]] = {}
        for row in dataset.rows:
            values = Columns(row.values)
            try:
                content = _content(values, columns.union(self._turns[0].implied_columns(values)), traits)
                yield self._case(names.name(values, row.number, content), row, content, rows)
            except Mistake as mistake:
                rows_by_mistake.setdefault((mistake.location, mistake.message), []).append(row.number)
                if mistake.costly or len(rows_by_mistake) >= MOST_ROW_PROBLEMS:
                    break
        for (location, message), numbers in rows_by_mistake.items():
            place = f"{dataset.lineage.source}, {listed_rows(numbers)}"
            self.problems.append(f"{self._document.where(location)}: {place}: {message}")

    def _case(self, case_id: str, row: Row, content: str, rows: Rows) -> Case:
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
        digest, own = case_digest(self._digest + rows.digest, content), rows.fill(values, self._location)
        return Case(
            case_id, digest, tuple(steps), row=values, system=system, checked_columns=self._checked_columns, **own
        )

    def _own_check(self, spec: Assertion) -> Check:
        try:
            return Check(spec, prepare(spec, getattr(spec, spec.kind)), line=self._document.line(self._location))
        except ValueError as error:
            raise Mistake((*self._location, "dataset"), error) from None


def script_cases(eval_id: str, code_digest: str, dataset: Dataset | None, rows: Rows) -> tuple[Case, ...]:
    """For an eval in Python, which may read any column, also one that its description shows."""
    names, traits = CaseNames(eval_id, (), by_number=rows.by_number), rows.pattern.trait_columns(with_description=False)
    cases = []
    for row in dataset.rows if dataset else [Row({}, 0)]:
        values = Columns(row.values)
        content = _content(values, {WHOLE_ROW}, traits) if dataset else ""
        try:
            if row.assertions:
                raise Mistake((), "an eval in Python does not run a row's own assertions. Use this file in a YAML eval")
            name = names.name(values, row.number, content) if dataset else eval_id
            cases.append(
                Case(name, case_digest(code_digest + rows.digest, content), row=values, **rows.fill(values, ()))
            )
        except Mistake as mistake:
            where = f"{dataset.lineage.source}, row {row.number}" if dataset else f"eval `{eval_id}`"
            raise UsageError(f"{where}: {mistake.message}") from None
    return tuple(cases)
