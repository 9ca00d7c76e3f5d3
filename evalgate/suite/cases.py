"""Turns one YAML eval, and its dataset's rows, into cases."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from evalgate.checks.grading import prepare
from evalgate.checks.spec import Assertion, Check
from evalgate.errors import UsageError
from evalgate.filemodel import typed
from evalgate.foundry.config import EVALUATOR_COLUMNS
from evalgate.model import digest_of
from evalgate.suite.datasets.prompts import INPUT_COLUMNS, prompt_of
from evalgate.suite.datasets.rows import Dataset, Row, listed_rows
from evalgate.suite.identity import CaseNames, used_values
from evalgate.suite.model import Case, Step
from evalgate.suite.schema import EvalConfig, TurnConfig
from evalgate.suite.yaml_source import Document, Location, read_yaml
from evalgate.templates import WHOLE_ROW, Columns, Template
from evalgate.values import is_blank

MOST_ROW_PROBLEMS = 10
_NO_TOOL_RESULTS: dict[str, Any] = {}


class _Mistake(Exception):
    def __init__(self, location: Location, message: str) -> None:
        self.location = location
        self.message = message if message.endswith((".", "?")) else f"{message}."


@contextmanager
def _at(location: Location) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise _Mistake(location, str(error)) from None


def _definition(spec: Assertion) -> dict[str, Any]:
    return spec.model_dump(exclude_defaults=True, by_alias=True)


class _CheckTemplate:
    def __init__(self, spec: Assertion, document: Document, location: Location) -> None:
        self.spec = spec
        self.location = location
        self.line = document.line(location)
        self.definition = digest_of(_definition(spec))
        expected = getattr(spec, spec.kind)
        if spec.kind == "json_schema" and isinstance(expected, str) and "{{" not in expected:
            expected = typed(read_yaml(document.path.parent / expected).value)
        with _at(location):
            self.required = Template([expected, spec.arguments])
            self.inputs = Template(spec.inputs)
        self._constant = self.fill(Columns({})) if self.required.constant and self.inputs.constant else None

    def for_row(self, row: Columns) -> Check:
        return self._constant or self.fill(row)

    def fill(self, row: Columns) -> Check:
        try:
            if column := self.required.blank_column(row):
                raise ValueError(f"column `{column}` is empty, so the check would prove nothing. Fill it in")
            expected, arguments = self.required.render(row)
            if not isinstance(arguments, dict | None):
                raise ValueError("`with` must give a mapping. For JSON in a text cell, add `| from_json`")
            return Check(self.spec, prepare(self.spec, expected), arguments, self.inputs.render(row), self.line)
        except ValueError as error:
            raise _Mistake(self.location, f"`{self.spec.kind}`: {error}") from None


class CaseBuilder:
    def __init__(self, config: EvalConfig, document: Document, location: Location) -> None:
        self._config = config
        self._document = document
        self._location = location
        self.problems: list[str] = []
        self._turns = [self._turn(turn, (*location, "turns", index)) for index, turn in enumerate(config.turns)]
        if config.send is not None:
            self._turns.append(self._turn(TurnConfig.model_construct(send=config.send), location))
        self._last_checks = self._checks(config.assertions, location)

    def _turn(self, turn: TurnConfig, at: Location) -> tuple[Template, Location, list[_CheckTemplate]]:
        template = Template(None)
        with self._noting(), _at((*at, "send")):
            template = Template([turn.send, (self._config.tool_results | turn.tool_results) or None])
        return template, (*at, "send"), self._checks(turn.assertions, at)

    def _checks(self, specs: Sequence[Assertion], at: Location) -> list[_CheckTemplate]:
        templates = []
        for index, spec in enumerate(specs):
            with self._noting():
                templates.append(_CheckTemplate(spec, self._document, (*at, "assert", index)))
        return templates

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except _Mistake as mistake:
            self.problems.append(f"{self._document.where(mistake.location)}: {mistake.message}")
        except UsageError as error:
            self.problems += error.problems

    def build(self, dataset: Dataset | None, target_columns: Collection[str]) -> tuple[Case, ...]:
        """Raises UsageError with all that is wrong, in the eval and in its rows."""
        cases: list[Case] = []
        if self.problems:
            raise UsageError(*self.problems)
        if dataset is None:
            with self._noting():
                cases.append(self._case(self._config.id, Row({}, 0), {}))
        else:
            cases += self._row_cases(dataset, self.columns() | set(target_columns))
        if self.problems:
            raise UsageError(*self.problems)
        return tuple(cases)

    def _row_cases(self, dataset: Dataset, columns: set[str]) -> Iterator[Case]:
        names = CaseNames(self._config.id)
        rows_by_mistake: dict[tuple[Location, str], list[int]] = {}
        for row in dataset.rows:
            values = Columns(row.values)
            used = used_values(values, columns if self._turns else {*columns, _input_column(values) or ""})
            try:
                with _at((*self._location, "dataset")):
                    case_id = names.name(values, row.number, used)
                yield self._case(case_id, row, used)
            except _Mistake as mistake:
                rows = rows_by_mistake.setdefault((mistake.location, mistake.message), [])
                rows.append(row.number)
                if len(rows_by_mistake) >= MOST_ROW_PROBLEMS or "more than the limit" in mistake.message:
                    break
        for (location, message), rows in rows_by_mistake.items():
            place = f"{dataset.lineage.source}, {listed_rows(rows)}"
            self.problems.append(f"{self._document.where(location)}: {place}: {message}")

    def _all_checks(self) -> list[_CheckTemplate]:
        return [*(check for _, _, checks in self._turns for check in checks), *self._last_checks]

    def columns(self) -> set[str]:
        checks = self._all_checks()
        templates = [template for template, _, _ in self._turns]
        templates += [template for check in checks for template in (check.required, check.inputs)]
        implied = EVALUATOR_COLUMNS if any(check.spec.kind == "foundry" for check in checks) else ()
        return {name for template in templates for name in template.names | template.row_columns}.union(implied)

    def _case(self, case_id: str, row: Row, used: dict[str, str]) -> Case:
        values = Columns(row.values)
        steps: list[Step] = []
        system = None
        for message, tool_results, at, checks in self._messages(values):
            with _at(at):
                if message is None or (is_blank(message) and row.number):
                    raise ValueError("the message to send is empty. Fill in its column, or remove the row")
                prompt = prompt_of(message)
            system = system or prompt.system
            *earlier, last = prompt.messages
            steps += [Step(text, (), tool_results) for text in earlier]
            steps.append(Step(last, tuple(check.for_row(values) for check in checks), tool_results))
        closing = [*(check.for_row(values) for check in self._last_checks), *self._own_checks(row)]
        steps[-1] = Step(steps[-1].message, (*steps[-1].checks, *closing), steps[-1].tool_results)
        if not any(step.checks for step in steps):
            raise _Mistake(
                self._location,
                f"eval `{self._config.id}` has no check, so it cannot fail. Add one under `assert`",
            )
        definition = [
            [check.definition for check in self._all_checks()],
            [_definition(spec) for spec in row.assertions],
            [[step.message, step.tool_results, [str(check.expected) for check in step.checks]] for step in steps],
            system,
            used,
        ]
        return Case(case_id, digest_of(definition)[:16], values, tuple(steps), system)

    def _messages(self, row: Columns) -> Iterator[tuple[Any, dict[str, Any], Location, Iterable[_CheckTemplate]]]:
        for template, at, checks in self._turns:
            with _at(at):
                message, tool_results = template.render(row)
            yield message, tool_results or _NO_TOOL_RESULTS, at, checks
        if not self._turns:
            at = (*self._location, "dataset")
            if (column := _input_column(row)) is None:
                found = ", ".join(f"`{name}`" for name in row)
                message = f"no column is named `input`, `query` or `question` (found {found})"
                raise _Mistake(at, f'{message}. Name the message with `send: "{{{{ column }}}}"`')
            with _at(at):
                tool_results = Template(self._config.tool_results).render(row) if self._config.tool_results else None
            yield row[column], tool_results or _NO_TOOL_RESULTS, at, ()

    def _own_checks(self, row: Row) -> Iterator[Check]:
        for spec in row.assertions:
            with _at((*self._location, "dataset")):
                yield Check(spec, prepare(spec, getattr(spec, spec.kind)), line=self._document.line(self._location))


def script_cases(eval_id: str, code_digest: str, dataset: Dataset | None) -> tuple[Case, ...]:
    """The cases of an eval in Python, which may read any column."""
    if dataset is None:
        return (Case(eval_id, code_digest[:16], Columns({})),)
    names = CaseNames(eval_id)
    cases = []
    for row in dataset.rows:
        values = Columns(row.values)
        used = used_values(values, {WHOLE_ROW})
        try:
            if row.assertions:
                raise ValueError("an eval in Python does not run a row's own assertions. Use this file in a YAML eval")
            cases.append(Case(names.name(values, row.number, used), digest_of([code_digest, used])[:16], values))
        except ValueError as error:
            raise UsageError(f"{dataset.lineage.source}, row {row.number}: {error}.") from None
    return tuple(cases)


def _input_column(row: Columns) -> str | None:
    return next((name for name in INPUT_COLUMNS if name in row), None)
