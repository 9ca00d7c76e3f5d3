"""Turns one eval, and its dataset's rows, into cases."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

from evalgate.base.attachments import identities
from evalgate.base.errors import Problem, UsageError
from evalgate.base.frozen import frozen
from evalgate.base.json_values import as_text, digest_of, is_blank
from evalgate.base.manifest import FileKeys
from evalgate.base.text import UniqueNames
from evalgate.checks.assertion import Assertion
from evalgate.checks.check import Check
from evalgate.checks.evaluation import prepare
from evalgate.config.columns import WHOLE_ROW, Columns, column_key, row_digest
from evalgate.config.yaml_source import Document, Location
from evalgate.datasets.rows import Dataset, Row, listed_rows
from evalgate.suite.attachments import FileFinder, why_files_are_lost
from evalgate.suite.patterns import CheckPattern, Mistake, TurnPattern, covers_every_turn, definition_of
from evalgate.suite.rows import RowPattern
from evalgate.suite.schema import EvalConfig
from evalgate.suite.types import Case, FunctionLoader, Step

MOST_ROW_PROBLEMS = 10


class AttachedInCode(Protocol):
    """What the code of an eval in Python plainly attaches."""

    @property
    def columns(self) -> set[str]: ...

    @property
    def is_all(self) -> bool: ...

    def paths(self, row: Columns) -> list[str]: ...


def case_digest(definition: str, content: str) -> str:
    return hashlib.sha256(f"{definition}{content}".encode()).hexdigest()[:16]


def _with_files_in_digest(case: Case) -> Case:
    """They are no part of its id, so that a changed file makes an edited case and not a new one."""
    if not (files := case.files):
        return case
    return replace(case, digest=case_digest(case.digest, digest_of(identities(files))))


def _with_file_keys(case: Case, eval_id: str, sent_columns: Collection[str]) -> Case:
    """`sent_columns` hold its messages and its files. For a script's messages, its eval's id stands."""
    texts = [case.history, [step.message for step in case.steps] or eval_id]
    left_out = set(map(column_key, sent_columns)) - {"id"}
    other_cells = row_digest(case.row, [name for name in case.row if column_key(name) not in left_out])
    files = case.files
    keys = FileKeys(
        contents=digest_of([texts, [file.digest for file in files]])[:16],
        names=digest_of([texts, [file.name for file in files]])[:16],
        rest=digest_of([texts, other_cells])[:16],
    )
    return replace(case, file_keys=keys)


@frozen
class Rows:
    """How an eval's rows become cases, apart from their messages and checks."""

    pattern: RowPattern
    functions: Sequence[str]  # the digests of its setup and teardown
    finder: FileFinder
    by_number: bool = False  # names them by their rows' numbers

    @cached_property
    def digest(self) -> str:
        parts = [*self.pattern.definition, *self.functions]
        if not parts:
            return ""
        return digest_of(parts)

    def fill(self, row: Columns, location: Location) -> dict[str, Any]:
        try:
            return self.pattern.fill(row, self.finder)
        except ValueError as error:
            raise Mistake.from_error(location, error) from None


def _content_digest(row: Columns, columns: set[str], trait_columns: set[str]) -> str:
    """The digest of these columns. One that only tags or describes a row is left out, even of the whole row."""
    if WHOLE_ROW not in columns or not trait_columns:
        return row_digest(row, columns)
    left_out = set(map(column_key, trait_columns)) - set(map(column_key, columns))
    return row_digest(row, [name for name in row if column_key(name) not in left_out])


class CaseNames:
    """Names a case by its row's `id` or content, so that inserting a row or editing a note renames no case."""

    def __init__(self, eval_id: str, location: Location, *, by_number: bool = False) -> None:
        self._by_number = by_number
        self._eval_id = eval_id
        self._location = location
        self._copies: dict[str, int] = {}
        self._first_rows: dict[str, tuple[int, str]] = {}  # by id, the number and content of the first row with it

    def name(self, row: Columns, number: int, content: str) -> str:
        """Identical rows all run, but two different ones cannot claim one id."""
        if self._by_number:
            return f"{self._eval_id}/row {number}"
        id_cell = row.get("id")
        if is_blank(id_cell):
            row_id = content[:10]
        else:
            row_id = " ".join(as_text(id_cell).split())
            first_number, first_content = self._first_rows.setdefault(row_id, (number, content))
            if first_content != content:
                cause = f"the id `{row_id}` is also that of row {first_number}"
                raise Mistake(self._location, cause, "Give each row its own")
        copy = self._copies.get(row_id, 0) + 1
        self._copies[row_id] = copy
        if copy > 1:
            return f"{self._eval_id}/{row_id}~{copy}"
        return f"{self._eval_id}/{row_id}"


class CaseBuilder:
    """Builds the cases of an eval in YAML. It gathers mistakes in `problems`, so that all are reported at once."""

    def __init__(self, config: EvalConfig, document: Document, location: Location, functions: FunctionLoader) -> None:
        self.problems: list[Problem] = []
        self._id = config.id
        self._document = document
        self._location = location
        self._functions = functions
        self._check_ids = UniqueNames()
        self._turns = self._compile_turns(config)
        self._digest = digest_of([turn.definition for turn in self._turns])
        self._checked_columns: set[str] = set()
        for check in self._check_patterns():
            self._checked_columns |= check.columns

    def _compile_turns(self, config: EvalConfig) -> list[TurnPattern]:
        closing = list(config.assertions)  # these are checked on the last turn
        if config.simulate:
            closing.append(Assertion.model_validate({"goal": config.simulate.goal, "scope": "conversation"}))

        turns = []
        for index, turn in enumerate(config.turns):
            location = (*self._location, "turns", index)
            checks = self._compile_checks(turn.assertions, location)
            if index == len(config.turns) - 1:
                checks += self._compile_checks(closing, self._location, of_whole_eval=True)
            with self._gathering_problems():
                self._document.refuse_doubts((*location, "send"))
                tool_results = config.tool_results | turn.tool_results
                turns.append(TurnPattern(turn.send, turn.attach, tool_results, checks, location))
        if not config.turns:
            checks = self._compile_checks(closing, self._location, of_whole_eval=True)
            with self._gathering_problems():
                self._document.refuse_doubts((*self._location, "send"))
                turns.append(TurnPattern(config.send, config.attach, config.tool_results, checks, self._location))
        return turns

    def _compile_checks(
        self, specs: Sequence[Assertion], at: Location, *, of_whole_eval: bool = False
    ) -> list[CheckPattern]:
        patterns = []
        for index, spec in enumerate(specs):
            with self._gathering_problems():
                check_id = self._check_ids.take(spec.score_name)
                location = (*at, "assert", index)
                pattern = CheckPattern(
                    spec, check_id, self._document, location, self._functions, of_whole_eval=of_whole_eval
                )
                patterns.append(pattern)
        return patterns

    def _check_patterns(self) -> Iterator[CheckPattern]:
        for turn in self._turns:
            yield from turn.checks

    @contextmanager
    def _gathering_problems(self) -> Iterator[None]:
        try:
            yield
        except Mistake as mistake:
            self.problems.append(mistake.at(self._document.where(mistake.location)))
        except UsageError as error:
            self.problems += error.problems

    def columns(self) -> set[str]:
        """The columns that the eval names, and those that its checks read without being told to."""
        columns = set(self._checked_columns)
        for turn in self._turns:
            columns |= turn.columns
        return columns

    def warnings(self) -> Iterator[str]:
        """The warnings about the checks' values, which are known once the cases are built."""
        for check in self._check_patterns():
            for warning in check.warnings:
                yield f"{self._document.where(check.location)}: `{check.spec.kind}`: {warning}."

    def build(self, target_columns: Collection[str], dataset: Dataset | None, rows: Rows) -> tuple[Case, ...]:
        """Raises UsageError with all that is wrong, in the eval and in its rows."""
        if self.problems:
            raise UsageError.of(self.problems)
        cases = []
        with self._gathering_problems():
            for turn in self._turns:
                turn.refuse_lost_files(dataset, is_sample=rows.by_number)
            if dataset:
                columns = self.columns().union(target_columns, rows.pattern.sent_columns)
                cases = self._row_cases(dataset, columns, rows)
            else:
                cases = [self._case(self._id, Row({}, 0), Columns({}), "", rows)]
        if self.problems:
            raise UsageError.of(self.problems)
        if any(turn.attaches for turn in self._turns) or any(case.files for case in cases):
            cases = [_with_file_keys(case, self._id, self._sent_columns(case.row, rows)) for case in cases]
        return tuple(cases)

    def _sent_columns(self, row: Columns, rows: Rows) -> set[str]:
        columns = rows.pattern.sent_columns
        for turn in self._turns:
            columns |= turn.columns
        return self._turns[0].with_input_column(columns, row)

    def _row_cases(self, dataset: Dataset, columns: set[str], rows: Rows) -> list[Case]:
        names = CaseNames(self._id, (*self._location, "dataset"), by_number=rows.by_number)
        trait_columns = rows.pattern.trait_columns(with_description=True)
        cases = []
        rows_by_mistake: dict[tuple[Location, Problem], list[int]] = {}
        for row in dataset.rows:
            values = Columns(row.values)
            try:
                content = _content_digest(values, self._turns[0].with_input_column(columns, values), trait_columns)
                cases.append(self._case(names.name(values, row.number, content), row, values, content, rows))
            except Mistake as mistake:
                rows_by_mistake.setdefault((mistake.location, mistake.problem), []).append(row.number)
                if mistake.costly or len(rows_by_mistake) >= MOST_ROW_PROBLEMS:
                    break
        for (location, problem), numbers in rows_by_mistake.items():
            where = f"{self._document.where(location)}: {dataset.lineage.source}, {listed_rows(numbers)}"
            self.problems.append(replace(problem, where=where))
        return cases

    def _case(self, case_id: str, row: Row, values: Columns, content: str, rows: Rows) -> Case:
        steps: list[Step] = []
        system = None
        for turn in self._turns:
            turn_system, turn_steps = turn.fill(values, rows.finder, from_dataset=bool(row.number))
            system = system or turn_system
            steps += turn_steps
        if row.assertions:
            row_checks = self._row_checks(row.assertions, steps)
            last = steps.pop()
            steps.append(replace(last, checks=(*last.checks, *row_checks)))
            content += digest_of([definition_of(spec) for spec in row.assertions])
        if not any(step.checks for step in steps):
            cause = f"eval `{self._id}` has no check, so it cannot fail"
            raise Mistake(self._location, cause, "Add one under `assert`")
        digest = case_digest(self._digest + rows.digest, content)
        fields = rows.fill(values, self._location)
        case = Case(
            case_id,
            digest,
            tuple(steps),
            row=values,
            system=system,
            checked_columns=self._checked_columns,
            has_ban=any(check.spec.is_ban for step in steps for check in step.checks),
            **fields,
        )
        return _with_files_in_digest(case)

    def _row_checks(self, specs: Sequence[Assertion], steps: Sequence[Step]) -> list[Check]:
        """The checks for a row's own assertions. Their ids follow those of the eval's checks."""
        ids = UniqueNames()
        for step in steps:
            for check in step.checks:
                ids.take(check.spec.score_name)
        line = self._document.line(self._location)
        checks = []
        for spec in specs:
            try:
                expected = prepare(spec, getattr(spec, spec.kind))
            except ValueError as error:
                raise Mistake.from_error((*self._location, "dataset"), error) from None
            check_id = ids.take(spec.score_name)
            checks.append(Check(spec, expected, line=line, id=check_id, on_every_turn=covers_every_turn(spec)))
        return checks


def script_cases(
    eval_id: str, code_digest: str, attached: AttachedInCode, dataset: Dataset | None, rows: Rows
) -> tuple[Case, ...]:
    """The cases of an eval in Python. Its code may read any column, also one that its description shows."""

    def case(case_id: str, values: Columns, content: str) -> Case:
        fields = rows.fill(values, ())
        try:
            files = [rows.finder.in_code(path, values) for path in attached.paths(values)]
        except ValueError as error:
            raise Mistake.from_error((), error) from None
        fields |= {"script_files": files, "may_attach_more": not attached.is_all, "finder": rows.finder}
        built = Case(case_id, case_digest(code_digest + rows.digest, content), row=values, **fields)
        if attached.columns or built.files:
            built = _with_file_keys(built, eval_id, attached.columns | rows.pattern.sent_columns)
        return _with_files_in_digest(built)

    if problem := why_files_are_lost(attached.columns, attached.paths, dataset, is_sample=rows.by_number):
        raise UsageError(problem.cause, problem.advice, where=f"eval `{eval_id}`")
    if dataset is None:
        try:
            return (case(eval_id, Columns({}), ""),)
        except Mistake as mistake:
            raise UsageError.of([mistake.at(f"eval `{eval_id}`")]) from None

    names = CaseNames(eval_id, (), by_number=rows.by_number)
    trait_columns = rows.pattern.trait_columns(with_description=False)
    cases = []
    for row in dataset.rows:
        values = Columns(row.values)
        content = _content_digest(values, {WHOLE_ROW}, trait_columns)
        try:
            if row.assertions:
                raise Mistake(
                    (), "an eval in Python does not run a row's own assertions", "Use this file in a YAML eval"
                )
            cases.append(case(names.name(values, row.number, content), values, content))
        except Mistake as mistake:
            raise UsageError.of([mistake.at(f"{dataset.lineage.source}, row {row.number}")]) from None
    return tuple(cases)
