"""promptfoo's tests, whose rows carry their own assertions: `__expected` columns, or `vars` and `assert`."""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from evalgate.base.json_values import as_text, is_blank, parse_json
from evalgate.checks.assertion import Assertion
from evalgate.checks.catalog import CHECK_TYPES
from evalgate.checks.evaluation import prepare
from evalgate.config.columns import column_key
from evalgate.datasets.prompts import INPUT_COLUMNS
from evalgate.datasets.rows import Row, RowProblems

_CHECKS = {  # from promptfoo's type of assertion to our check
    "equals": "equals",
    "contains": "contains",
    "icontains": "contains",
    "contains-any": "contains_any",
    "icontains-any": "contains_any",
    "contains-all": "contains_all",
    "icontains-all": "contains_all",
    "regex": "matches",
    "starts-with": "matches",
    "is-json": "json_schema",
    "latency": "max_latency_s",
    "cost": "max_cost_usd",
    "llm-rubric": "closed_qa",
    "grade": "closed_qa",
    "model-graded-closedqa": "closed_qa",
    "factuality": "factuality",
    "model-graded-factuality": "factuality",
}
# The types that evalgate lacks. Left unknown, each would become an `equals`, as a cell without a type does.
_LACKING = re.compile(
    r"javascript|fn|eval|python|ruby|webhook|file|package|similar|classifier|moderation|guardrails|pi|assert-set"
    r"|levenshtein|bleu|gleu|meteor|rouge-[nls]|perplexity(-score)?|word-count|finish-reason|g-eval|search-rubric"
    r"|(answer|conversation|context)-relevance|context-(faithfulness|recall)|select-best|max-score|tool-call-f1"
    r"|(is|contains)-(json|html|xml|sql|refusal)|is-valid-[a-z-]+|trace-[a-z-]+|trajectory|skill-used"
)
_CELL = re.compile(r"(not-)?([a-z][\w-]*)(?:\(([0-9]*\.?[0-9]+)\))?\s*(?::(.*))?", re.DOTALL | re.IGNORECASE)
_ITEM = re.compile(r'\s*"((?:[^"\\]|\\.|"")*)"\s*(?=,|$)|((?:[^,\\]|\\.?)+)', re.DOTALL)
_VARIABLE = re.compile(r"\{\{\s*(\w+)")
_UNSUPPORTED_COLUMNS = {
    "__prefix": "Rename it, and put it into the eval's `send`",
    "__suffix": "Rename it, and put it into the eval's `send`",
    "__provideroutput": "Remove it, or rename it and grade it with `protocol: recorded`",
}
_NEEDED = {
    "latency": "a limit in milliseconds, as in `latency(1000)`",
    "cost": "a limit in US dollars, as in `cost(0.01)`",
    "is-json": "no value, or a valid JSON Schema written as JSON",
    "regex": "a regular expression that Python can read",
}
_UNREAD = {"provider", "providers", "prompts", "assertScoringFunction"}
_ASSERTION_KEYS = {"type", "value", "threshold", "metric", "weight"}
RUN_PROMPTFOO = "To have promptfoo itself run the suite, write the eval as `promptfoo: FILE`"
_OR_ATTACH = "or drop `file://` and name the column in the eval's `attach`"
_THRESHOLD_UNUSED = "a test's threshold is not applied: each of its assertions must pass"


def is_test(values: Mapping[str, Any]) -> bool:
    return "assert" in values or _variables(values) is not None or "__" in "".join(values)


def _variables(values: Mapping[str, Any]) -> dict[str, Any] | None:
    """A test's `vars`. In a row that has an input column, `vars` is a column like any other."""
    variables = values.get("vars")
    if isinstance(variables, dict) and values.keys().isdisjoint(INPUT_COLUMNS):
        return variables
    return None


def as_test(row: Row, problems: RowProblems) -> Row:
    """The row with its `vars` as columns, and with its assertions."""
    variables = _variables(row.values)
    values = row.values | (variables or {})
    test = _Test(values, row.number, problems)
    if variables is not None or "assert" in values:
        test.check_keys(variables or {})
    return Row(values, row.number, (*test.column_assertions(), *test.listed_assertions()))


class _Test:
    def __init__(self, values: dict[str, Any], number: int, problems: RowProblems) -> None:
        self._values = values
        self._number = number
        self._problems = problems

    def _refuse(self, cause: str, advice: str) -> None:
        self._problems.refuse(self._number, cause, f"{advice}. {RUN_PROMPTFOO}")

    def _warn(self, cause: str, advice: str | None = None) -> None:
        self._problems.warn(self._number, cause, advice)

    def column_assertions(self) -> Iterator[Assertion]:
        """Those of the `__expected` columns."""
        cells = {column_key(name): value for name, value in self._values.items() if not is_blank(value)}
        for column, cell in cells.items():
            if column.startswith("__expected"):
                spec = self._parse_cell(as_text(cell).strip(), column)
                spec["metric"] = cells.get("__metric")
                shared_threshold = cells.get("__config:__expected:threshold")
                spec.setdefault("threshold", cells.get(f"__config:{column}:threshold", shared_threshold))
                if assertion := self._assertion(spec, f"column `{column}`"):
                    yield assertion
            elif column in _UNSUPPORTED_COLUMNS:
                self._refuse(f"promptfoo's column `{column}` is not supported", _UNSUPPORTED_COLUMNS[column])
            elif column == "__threshold":
                self._warn(_THRESHOLD_UNUSED)
            elif re.match("__(ex|assert|config(?!:.*:threshold))", column):
                self._refuse(f"column `{column}` would check nothing", "Start a check's name with `__expected`")
            elif isinstance(cell, str) and cell.startswith("file://") and "__expected" in "".join(cells):
                self._refuse(
                    f"column `{column}` names a file, and none is loaded", f"Put its text in the cell, {_OR_ATTACH}"
                )

    def listed_assertions(self) -> Iterator[Assertion]:
        """Those under `assert`."""
        specs = self._values.get("assert")
        if not isinstance(specs, list):
            return
        for position, spec in enumerate(specs, 1):
            if not isinstance(spec, dict) or not isinstance(spec.get("type"), str):
                self._refuse("`assert` in a row takes promptfoo's `type` and `value`", "Put other checks in the eval")
            elif unknown := spec.keys() - _ASSERTION_KEYS:
                self._refuse(f"assertion {position} has `{min(unknown)}`, which is not supported", "Remove it")
            elif assertion := self._assertion(spec, f"assertion {position}"):
                yield assertion

    def check_keys(self, variables: dict[str, Any]) -> None:
        """Refuses, or warns of, the variables and settings that promptfoo would act on and evalgate does not."""
        for name, value in variables.items():
            if isinstance(value, list) and all(isinstance(item, str) for item in value):
                cause = f"`vars.{name}` is a list, which promptfoo expands to several tests"
                self._refuse(cause, "Write a row for each")
            elif isinstance(value, str) and value.startswith("file://"):
                self._refuse(
                    f"`vars.{name}` names a file, and none is loaded", f"Put its text in the row, {_OR_ATTACH}"
                )
        if self._values.get("options"):
            self._refuse("a test's `options` are not supported", "Remove them")
        if "providerOutput" in self._values:
            self._refuse("`providerOutput` is not read", "Remove it, or grade it with `protocol: recorded`")
        settings = self._values.keys() - variables.keys()
        for key in sorted(settings & _UNREAD):
            self._warn(f"a test's `{key}` is not read")
        if "threshold" in settings:
            self._warn(_THRESHOLD_UNUSED)

    def _parse_cell(self, cell: str, column: str) -> dict[str, Any]:
        """Reads `[not-]TYPE[(THRESHOLD)][:VALUE]`. Any other cell is the expected reply itself."""
        equals_cell = {"type": "equals", "value": cell}
        match = _CELL.fullmatch(cell)
        if not match:
            return equals_cell
        negation, kind, threshold, value = match.groups()
        # The answer to "Which language?" may be `python`, and to "What is high?" `cost`.
        is_bare_word = value is None and threshold is None and not negation and "-" not in kind
        if is_bare_word:
            return equals_cell

        if kind in _CHECKS or _LACKING.fullmatch(kind):
            spec = {"type": (negation or "") + kind}
            if value is not None:
                spec["value"] = value.strip()
            if threshold:
                spec["threshold"] = threshold
            return spec

        doubt = f"column `{column}` starts with no known assertion type, so the reply must equal it"
        if nearest := difflib.get_close_matches(kind.lower(), _CHECKS, n=1, cutoff=0.75):
            self._warn(doubt, f"Did you mean `{nearest[0]}`?")
        elif threshold or (value and not value.startswith("//")):  # `https://...` is a URL
            self._warn(doubt, "If that is meant, start it with `equals:`")
        return equals_cell

    def _assertion(self, spec: dict[str, Any], place: str) -> Assertion | None:
        """None if it is refused."""
        kind = spec["type"].removeprefix("not-")
        text = as_text(spec.get("value"))
        if kind not in _CHECKS:
            advice = f"Use one of {', '.join(_CHECKS)}, or write an eval in Python"
            self._refuse(f"{place} has the assertion type `{kind}`, which evalgate lacks", advice)
            return None
        if text.startswith("file://"):
            self._refuse(f"{place} names a file, and none is loaded", "Write it out")
            return None
        if variable := _VARIABLE.search(text):
            self._refuse(f"{place} names `{{{{ {variable[1]} }}}}`, but data is never rendered", "Write it out")
            return None
        try:
            assertion = Assertion.model_validate(_check_fields(kind, spec) | _modifiers(spec))
            prepare(assertion, getattr(assertion, assertion.kind))
        except ValueError:  # whose message would quote the cell
            self._refuse(f"{place}: `{kind}` needs {_needed(kind)}", "Correct it")
            return None
        return assertion


def _check_fields(kind: str, spec: dict[str, Any]) -> dict[str, Any]:
    """An assertion of promptfoo's as the keys of our check. Raises ValueError if its value does not suit its type."""
    check = _CHECKS[kind]
    value = spec.get("value")
    threshold = spec.get("threshold")
    if kind in ("latency", "cost"):
        written = value if threshold is None else threshold
        limit = float(as_text(written))
        if kind == "latency":
            limit /= 1000  # from milliseconds
        return {check: limit}

    fields = {check: _check_value(kind, value)}
    if kind.startswith("icontains"):
        fields["ignore_case"] = True
    if threshold is not None and _is_judged(kind):
        fields["at_least"] = threshold
    return fields


def _check_value(kind: str, value: Any) -> Any:
    check = _CHECKS[kind]
    if check == "json_schema":
        return _json_schema(value)
    if is_blank(value):
        raise ValueError("no value")
    if check == "equals":
        return value
    if check in ("contains_any", "contains_all"):
        if isinstance(value, list):
            return [as_text(item) for item in value]
        return _split_items(as_text(value))
    if isinstance(value, dict | list):
        raise ValueError("not a text")
    if kind == "starts-with":
        return f"^{re.escape(as_text(value))}"
    return as_text(value)


def _json_schema(value: Any) -> Any:
    if is_blank(value):
        return {}
    if isinstance(value, str):
        return parse_json(value)
    return value


def _modifiers(spec: dict[str, Any]) -> dict[str, Any]:
    modifiers: dict[str, Any] = {}
    if spec["type"].startswith("not-"):
        modifiers["not"] = True
    if spec.get("weight") == 0:
        modifiers["soft"] = True
    if spec.get("metric"):
        modifiers["name"] = spec["metric"]
    return modifiers


def _split_items(text: str) -> list[str]:
    """Split at commas, but not at one that is quoted or escaped."""
    items = []
    for quoted, bare in _ITEM.findall(text):
        item = quoted.replace('""', '"') or bare.strip()
        if item:
            items.append(re.sub(r'\\([,"])', r"\1", item))
    return items


def _is_judged(kind: str) -> bool:
    return CHECK_TYPES[_CHECKS[kind]].grader == "judge"


def _needed(kind: str) -> str:
    """What an assertion of this type must be given."""
    if kind in _NEEDED:
        return _NEEDED[kind]
    if _is_judged(kind):
        return "a value, and any threshold above 0 and at most 1"
    return "a value"
