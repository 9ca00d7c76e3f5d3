"""promptfoo's tests, whose rows carry their own assertions: `__expected` columns, or `vars` and `assert`."""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from evalgate.base.json_values import as_text, is_blank, parse_json
from evalgate.checks.assertion import Assertion
from evalgate.checks.catalog import CHECK_TYPES
from evalgate.checks.grading import prepare
from evalgate.config.columns import column_key
from evalgate.datasets.prompts import INPUT_COLUMNS
from evalgate.datasets.rows import Row, RowProblems

_OURS = {
    "equals": ("equals",),
    "contains": ("contains", "icontains"),
    "contains_any": ("contains-any", "icontains-any"),
    "contains_all": ("contains-all", "icontains-all"),
    "matches": ("regex", "starts-with"),
    "json_schema": ("is-json",),
    "max_latency_s": ("latency",),
    "max_cost_usd": ("cost",),
    "closed_qa": ("llm-rubric", "grade", "model-graded-closedqa"),
    "factuality": ("factuality", "model-graded-factuality"),
}
_CHECKS = {theirs: ours for ours, names in _OURS.items() for theirs in names}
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
RUN_PROMPTFOO = "To have promptfoo itself run the suite, write the eval as `promptfoo: FILE`."
_EVERY_CHECK = "a test's threshold is not applied: each of its assertions must pass."


def is_test(values: Mapping[str, Any]) -> bool:
    return "assert" in values or _variables(values) is not None or "__" in "".join(values)


def _variables(values: Mapping[str, Any]) -> dict[str, Any] | None:
    variables = values.get("vars")
    return variables if isinstance(variables, dict) and values.keys().isdisjoint(INPUT_COLUMNS) else None


def as_test(row: Row, problems: RowProblems) -> Row:
    variables = _variables(row.values)
    values = row.values | (variables or {})
    test = _Test(values, row.number, problems)
    if variables is not None or "assert" in values:
        test.check_variables(variables or {})
    return Row(values, row.number, (*test.from_columns(), *test.from_list()))


class _Test:
    def __init__(self, values: dict[str, Any], number: int, problems: RowProblems) -> None:
        self._values = values
        self._number = number
        self._problems = problems

    def _refuse(self, message: str) -> None:
        self._problems.refuse(self._number, f"{message} {RUN_PROMPTFOO}")

    def from_columns(self) -> Iterator[Assertion]:
        cells = {column_key(name): value for name, value in self._values.items() if not is_blank(value)}
        for column, cell in cells.items():
            if column.startswith("__expected"):
                spec = self._parsed(as_text(cell).strip(), column) | {"metric": cells.get("__metric")}
                threshold = cells.get(f"__config:{column}:threshold", cells.get("__config:__expected:threshold"))
                yield from self._assertion({"threshold": threshold} | spec, f"column `{column}`")
            elif column in _UNSUPPORTED_COLUMNS:
                self._refuse(f"promptfoo's column `{column}` is not supported. {_UNSUPPORTED_COLUMNS[column]}.")
            elif column == "__threshold":
                self._problems.warn(self._number, _EVERY_CHECK)
            elif re.match("__(ex|assert|config(?!:.*:threshold))", column):
                self._problems.warn(self._number, f"column `{column}` is read as data. A check's starts `__expected`.")
            elif isinstance(cell, str) and cell.startswith("file://") and "__expected" in "".join(cells):
                self._refuse(f"column `{column}` names a file, and none is loaded. Put its text in the cell.")

    def from_list(self) -> Iterator[Assertion]:
        values = self._values
        if not isinstance(values.get("assert"), list):
            return
        for position, spec in enumerate(values["assert"], 1):
            if not isinstance(spec, dict) or not isinstance(spec.get("type"), str):
                self._refuse("`assert` in a row takes promptfoo's `type` and `value`. Put other checks in the eval.")
            elif unknown := sorted(spec.keys() - {"type", "value", "threshold", "metric", "weight"}):
                self._refuse(f"assertion {position} has `{unknown[0]}`, which is not supported. Remove it.")
            else:
                yield from self._assertion(spec, f"assertion {position}")

    def check_variables(self, variables: dict[str, Any]) -> None:
        for name, value in variables.items():
            if isinstance(value, list) and all(isinstance(item, str) for item in value):
                advice = "Write a row for each."
                self._refuse(f"`vars.{name}` is a list, which promptfoo expands to several tests. {advice}")
            elif isinstance(value, str) and value.startswith("file://"):
                self._refuse(f"`vars.{name}` names a file, and none is loaded. Put its text in the row.")
        if self._values.get("options"):
            self._refuse("a test's `options` are not supported. Remove them.")
        if "providerOutput" in self._values:
            self._refuse("`providerOutput` is not read. Remove it, or grade it with `protocol: recorded`.")
        for key in sorted(_UNREAD & self._values.keys() - variables.keys()):
            self._problems.warn(self._number, f"a test's `{key}` is not read.")
        if "threshold" in self._values and "threshold" not in variables:
            self._problems.warn(self._number, _EVERY_CHECK)

    def _parsed(self, cell: str, column: str) -> dict[str, Any]:
        """`[not-]TYPE[(THRESHOLD)][:VALUE]`. Any other cell is the expected reply itself."""
        if match := _CELL.fullmatch(cell):
            negation, kind, threshold, value = match.groups()
            # The answer to "Which language?" may be `python`, and to "What is high?" `cost`.
            bare_word = value is None and threshold is None and not negation and "-" not in kind
            if not bare_word and (kind in _CHECKS or _LACKING.fullmatch(kind)):
                spec = {"type": f"{negation or ''}{kind}", "value": value and value.strip()}
                return spec | ({"threshold": threshold} if threshold else {})
            nearest = difflib.get_close_matches(kind.lower(), _CHECKS, n=1, cutoff=0.75)
            if not bare_word and (nearest or threshold or (value and not value.startswith("//"))):
                advice = f"Did you mean `{nearest[0]}`?" if nearest else "If that is meant, start it with `equals:`."
                doubt = f"column `{column}` starts with no known assertion type, so the reply must equal it"
                self._problems.warn(self._number, f"{doubt}. {advice}")
        return {"type": "equals", "value": cell}

    def _assertion(self, spec: dict[str, Any], place: str) -> Iterator[Assertion]:
        kind = spec["type"].removeprefix("not-")
        text = as_text(spec.get("value"))
        if kind not in _CHECKS:
            advice = f"Use one of {', '.join(_CHECKS)}, or write an eval in Python."
            self._refuse(f"{place} has the assertion type `{kind}`, which evalgate lacks. {advice}")
        elif text.startswith("file://") or any(name in self._values for name in _VARIABLE.findall(text)):
            self._refuse(f"{place} names a file or a `{{{{ variable }}}}`, but data is never rendered. Write it out.")
        else:
            if name := next(iter(_VARIABLE.findall(text)), None):
                self._problems.warn(self._number, f"{place} is read as typed: `{{{{ {name} }}}}` is not filled in.")
            try:
                fields = _fields(kind, spec.get("value"), spec.get("threshold"))
                modifiers = {"not": kind != spec["type"], "soft": spec.get("weight") == 0, "name": spec.get("metric")}
                assertion = Assertion.model_validate(fields | {key: value for key, value in modifiers.items() if value})
                prepare(assertion, getattr(assertion, assertion.kind))
            except ValueError:  # whose message would quote the cell
                self._refuse(f"{place}: `{kind}` needs {_needed(kind)}. Correct it.")
            else:
                yield assertion


def _fields(kind: str, value: Any, threshold: Any) -> dict[str, Any]:
    check = _CHECKS[kind]
    if kind in ("latency", "cost"):
        return {check: float(as_text(value if threshold is None else threshold)) / (1000 if kind == "latency" else 1)}
    if kind == "is-json":
        return {check: {} if is_blank(value) else parse_json(value) if isinstance(value, str) else value}
    if is_blank(value) or (isinstance(value, dict | list) and check not in ("equals", "contains_any", "contains_all")):
        raise ValueError
    if check in ("contains_any", "contains_all"):
        value = list(map(as_text, value)) if isinstance(value, list) else _items(as_text(value))
    elif check != "equals":
        value = f"^{re.escape(as_text(value))}" if kind == "starts-with" else as_text(value)
    fields = {check: value} | ({"ignore_case": True} if kind.startswith("icontains") else {})
    return fields | ({"at_least": threshold} if CHECK_TYPES[check].grader == "judge" and threshold is not None else {})


def _items(text: str) -> list[str]:
    """Split at commas, but not at one that is quoted or escaped."""
    items = (quoted.replace('""', '"') or bare.strip() for quoted, bare in _ITEM.findall(text))
    return [re.sub(r'\\([,"])', r"\1", item) for item in items if item]


def _needed(kind: str) -> str:
    judged = CHECK_TYPES[_CHECKS[kind]].grader == "judge"
    return _NEEDED.get(kind, "a value, and any threshold above 0 and at most 1" if judged else "a value")
