"""promptfoo, with its cache, sharing and telemetry off."""

import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evalgate.base.frozen import frozen
from evalgate.base.outcome import Outcome
from evalgate.base.processes import Child
from evalgate.base.records import ExternalTest
from evalgate.config.runtime import Runtime
from evalgate.config.secrets import hide_env_file
from evalgate.producers.external.promptfoo_cases import (
    Entry,
    Groups,
    Identity,
    NamedCase,
    Place,
    declared_variables,
    fingerprints_of,
    group_by_identity,
    mark_of,
    name_cases,
    provider_label,
    telling_variables,
)
from evalgate.producers.external.promptfoo_results import http_status, outcome_of, with_derived_metrics
from evalgate.producers.external.promptfoo_settings import pass_rate_warning, read_settings
from evalgate.producers.external.reruns import SelectiveTool, ending_of
from evalgate.producers.external.tool import Order, Results
from evalgate.suite.external import URL_VARIABLE

_HOOK = Path(__file__).with_name("promptfoo_hook.cjs")
_LISTED = "listed by evalgate"  # the error of a test that the hook kept from its provider
_RESULTS_VERSION = 3
_A_TEST_FAILED = 100
_GIVES_UP_AT = (401, 403, 404, 501)  # after such a status from a provider it starts no further test
_FLAGS = ("--no-cache", "--no-share", "--no-table", "--no-write", "--no-progress-bar")
_OFF = ("TELEMETRY", "UPDATE", "SHARING", "DEBUG_LOG", "ERROR_LOG")
_KEPT = ("GRADING_RESULT", "METADATA", "PROMPT_TEXT", "RESPONSE_OUTPUT", "TEST_VARS")
_VARIABLES = {
    **{f"PROMPTFOO_DISABLE_{feature}": "1" for feature in _OFF},
    **{f"PROMPTFOO_STRIP_{part}": "false" for part in _KEPT},
    "PROMPTFOO_CACHE_ENABLED": "false",
    "PROMPTFOO_FAILED_TEST_EXIT_CODE": str(_A_TEST_FAILED),
    "PROMPTFOO_SHORT_CIRCUIT_TEST_FAILURES": "false",  # it would report each failure as an error
}
# With these, a test's result depends on the tests or prompts that ran beside it.
_INTERDEPENDENT = re.compile(r'\b_conversation\b|"(storeOutputAs|conversationId|select-best|max-score|runSerially)"')
# A model's API remembers nothing of one test in the next. An agent or the team's JavaScript may.
_MODEL_API = re.compile(
    r"echo$|(openai|azure|azureopenai|anthropic|bedrock|google|vertex|mistral|ollama|groq|openrouter|deepseek|xai):"
    r"(?!.*(agent|assistant|codex|realtime))"
)
_JAVASCRIPT_FILE = re.compile(r"\.[cm]?[jt]s\b")
# Node.js follows an uncaught error with its stack and all its fields, which push the message out of the log's end.
_ERROR_FIELDS = re.compile(r"^( +at .*) \{\n(?:(?: .*)?\n)*?\}$", re.MULTILINE)
_LIBRARY_FRAME = re.compile(r"^ +at .*(?:node_modules|node:).*\n", re.MULTILINE)


@frozen
class _Evaluation:
    """One run of `promptfoo eval`."""

    entries: list[Entry]  # each with its `outcome`
    groups: Groups
    templates: set[str]  # of the prompts
    config: Entry  # as promptfoo resolved it

    @property
    def outages(self) -> float:
        """The share of its cases that could not run."""
        return sum(entry["outcome"].fault is not None for entry in self.entries) / max(len(self.entries), 1)


class Promptfoo(SelectiveTool):
    program = "promptfoo"

    def __init__(self, arguments: Sequence[str], runtime: Runtime) -> None:
        """`arguments` are the paths, from the working folder, of promptfoo's config and of the folder of ours."""
        super().__init__(arguments, runtime)
        self._config = runtime.folder / arguments[0]
        self._home = Path(os.path.normpath(runtime.folder.joinpath(*arguments[1:])))
        self._settings = read_settings(self._config)
        self._cases: dict[str, NamedCase] = {}
        self._variables: dict[str, str] = {}  # by the case's name
        self._filters: Sequence[str] = ()
        self._allowed_outages = 1.0
        self._hook_flags = ["-x", f"file://{_HOOK}"]
        self._unwritten_outputs = () if runtime.tree else self._settings.output_paths
        for path in self._settings.env_files:
            hide_env_file(path, runtime.machine.console.redactor, runtime.machine.environ)

    async def run_first(self, order: Order, results: Results) -> None:
        """Where a filter may mean less than a description, the cases are only listed, and run when asked for."""
        self._filters, self._allowed_outages = order.filters, order.allowed_outages
        only_lists = any("#" in text or "[" in text for text in order.filters)
        evaluation = await self._evaluate({"list": only_lists}, order.url)
        self._cases = name_cases(evaluation.groups, evaluation.templates)
        self._variables = telling_variables(self._cases)
        results.details = {name: case.identity.details for name, case in self._cases.items()}
        results.fingerprints = fingerprints_of(self._cases, evaluation.config, self._place(order.url))
        self._add_whole_run(evaluation, order.url, results)

        entries = evaluation.entries
        tests = json.dumps([entry["testCase"] for entry in entries])
        are_tied = _INTERDEPENDENT.search(tests + json.dumps(list(evaluation.templates)))
        self.is_interdependent = bool(are_tied) or not all(map(mark_of, entries))
        if evaluation.config.get("derivedMetrics") and evaluation.outages > order.allowed_outages and not only_lists:
            self.is_interdependent = True  # so that a retry computes them
        runs_javascript = _JAVASCRIPT_FILE.search(f"{self._config.name} {tests}")
        remembers_nothing = all(map(_is_model_api, entries)) and not runs_javascript
        self.is_independent = remembers_nothing or only_lists  # then the rest of the suite is not wanted at all
        if not self.runtime.tree:
            self._warn_of_settings(evaluation)

    async def run_whole(self, url: str | None, times: int, results: Results) -> None:
        if times > 1:
            await self.run_only(url, dict.fromkeys(self._cases, times), results)
            if results.outcomes.keys() == self._cases.keys():
                self.note_whole_run(url, {name: ending_of(first) for name, (first, *_) in results.outcomes.items()})
                return
            self.is_interdependent = True  # the config's tests are not what they were, or not in that order
        self._add_whole_run(await self._evaluate({}, url), url, results)

    def _add_whole_run(self, evaluation: _Evaluation, url: str | None, results: Results) -> None:
        results.plan = self._plan()
        endings = {}
        for name, case in self._cases.items():
            entries = evaluation.groups.get(case.identity, [])
            if case.ordinal < len(entries) and entries[case.ordinal].get("error") != _LISTED:
                outcome = entries[case.ordinal]["outcome"]
                results.outcomes[name].append(self._with_variables(name, outcome))
                endings[name] = ending_of(outcome)
        self.note_whole_run(url, endings)

    def _plan(self) -> dict[str, str]:
        return {name: case.identity.definition for name, case in self._cases.items()}

    async def run_only(self, url: str | None, trials: Mapping[str, int], results: Results) -> None:
        """All the trials in one process: the first of each case in the suite's order, then the second, and so on."""
        results.plan = self._plan()
        in_order = sorted(trials, key=lambda name: _position(self._cases[name].entry))
        items: list[list[str]] = []  # for each test that is to run, the names of the cases that it answers
        for number in range(max(trials.values())):
            names_by_test: dict[tuple[int, Identity], list[str]] = defaultdict(list)
            for name in in_order:
                case = self._cases[name]
                if number < trials[name]:
                    names_by_test[mark_of(case.entry)["test"], case.identity].append(name)
            items += names_by_test.values()
        evaluation = await self._evaluate({"select": [_selector(self._cases[names[0]].entry) for names in items]}, url)

        reported = defaultdict(list)
        for identity, entries in evaluation.groups.items():
            for entry in entries:
                reported[mark_of(entry).get("item"), identity].append(entry["outcome"])
        for item, names in enumerate(items):
            for name in names:
                case = self._cases[name]
                if case.ordinal_in_test < len(reported[item, case.identity]):
                    outcome = reported[item, case.identity][case.ordinal_in_test]
                    results.outcomes[name].append(self._with_variables(name, outcome))

    def _with_variables(self, name: str, outcome: Outcome) -> Outcome:
        if variables := self._variables.get(name):
            return replace(outcome, test=ExternalTest(variables=variables))
        return outcome

    async def _evaluate(self, hook_order: Entry, url: str | None) -> _Evaluation:
        path = self.scratch / "results.json"
        path.unlink(missing_ok=True)
        outputs = [str(path)]
        if not hook_order.get("list") or not self._hook_flags:  # the team's own files get one run's results
            outputs += self._unwritten_outputs
            self._unwritten_outputs = ()
        flags = ["-c", self.arguments[0], *_FLAGS, "-o", *outputs, *_description_filter(self._filters)]
        child = await self._start(flags, hook_order, url)
        if child.code not in (0, _A_TEST_FAILED) or not path.exists():
            raise self.broke(f"promptfoo {child.ending} before it had finished", child)

        try:
            document = json.loads(path.read_bytes())
            summary = document["results"]
            if summary["version"] != _RESULTS_VERSION:
                cause = f"promptfoo's results have version {summary['version']}, and evalgate reads {_RESULTS_VERSION}"
                raise self.broke(cause, child, "Upgrade whichever of the two is older")
            self._require_whole(summary["results"], child, may_be_empty=bool(self._filters) or "select" in hook_order)
            evaluation = _read(document, self._place(url))
            is_part = "select" in hook_order and not self._filters
            if not is_part and evaluation.outages <= self._allowed_outages:
                _add_derived_metrics(evaluation, summary.get("prompts", ()))
            return evaluation
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = f"promptfoo's results are not of the form that evalgate reads ({type(error).__name__})"
            raise self.broke(cause, child, "Use promptfoo 0.126, and please report this") from None

    async def _start(self, flags: Sequence[str], hook_order: Entry, url: str | None) -> Child:
        (self.scratch / "order.json").write_text(json.dumps(hook_order))
        log_path = self.scratch / "log"
        words = shlex.join([self.program, "eval", *flags, *self._hook_flags])
        command = f"exec {words} >{shlex.quote(str(log_path))} 2>&1"
        child = await self.execute(command, url, EVALGATE_HOOK_FOLDER=str(self.scratch), **_VARIABLES)
        log = log_path.read_text("utf-8", errors="replace") if log_path.exists() else ""
        if self._hook_flags and child.code == 1 and "unknown option '-x'" in log:  # so it always runs whole
            self._hook_flags = []
            return await self._start(flags, hook_order, url)
        for line in _LIBRARY_FRAME.sub("", _ERROR_FIELDS.sub(r"\1", log)).splitlines():
            child.show(line.encode())
        return child

    def _place(self, url: str | None) -> Place:
        placeholders = {f"{self._home.resolve()}/": "", f"{self._home}/": ""}
        if self.runtime.tree:  # for files outside that folder
            placeholders[f"{self.runtime.tree.folder}/"] = f"{self.runtime.tree.workspace}/"
        url = url or self.runtime.machine.environ.get(URL_VARIABLE)
        if url:
            placeholders[url.rstrip("/")] = f"${URL_VARIABLE}"
        return Place(self.runtime.folder, self._home, self._config, placeholders)

    def _require_whole(self, entries: Sequence[Entry], child: Child, *, may_be_empty: bool) -> None:
        if not entries and not may_be_empty:
            raise self.broke("promptfoo ran no test", child)
        for entry in entries:
            status = http_status(entry)
            if status in _GIVES_UP_AT:
                cause = f"a provider answered HTTP {status}, at which promptfoo leaves out the remaining tests"
                raise self.broke(cause, child, "Check the provider's URL, model and key")

    def _warn_of_settings(self, evaluation: _Evaluation) -> None:
        machine = self.runtime.machine
        pass_rate = self.scratch / "pass-rate"  # from the hook, which also sees what promptfoo loads from files
        if pass_rate.exists():
            machine.console.warn(pass_rate_warning(pass_rate.read_text()))
        if self._settings.has_unread_output_path:
            advice = "Make it a plain path in a YAML config, or use results.json in evalgate's output folder."
            machine.console.warn(f"promptfoo's `outputPath` is computed, so it was not written. {advice}")


def _read(document: Entry, place: Place) -> _Evaluation:
    entries = [entry | {"outcome": outcome_of(entry, place)} for entry in document["results"]["results"]]
    templates = {column.get("raw") for column in document["results"].get("prompts", ())}
    return _Evaluation(entries, group_by_identity(entries, place), templates, document.get("config") or {})


def _add_derived_metrics(evaluation: _Evaluation, columns: Sequence[Entry]) -> None:
    """Each case gets those of its prompt and provider. They come from sums over all the tests."""
    names = [metric["name"] for metric in evaluation.config.get("derivedMetrics") or ()]
    for entry in evaluation.entries:
        if names and entry["outcome"].turns:
            scores = columns[entry.get("promptIdx", 0)]["metrics"]["namedScores"]
            entry["outcome"] = with_derived_metrics(entry["outcome"], {name: scores.get(name) for name in names})


def _is_model_api(entry: Entry) -> bool:
    return not entry["testCase"].get("provider") and _MODEL_API.match(entry["provider"].get("id") or "") is not None


def _position(entry: Entry) -> tuple[int, int]:
    return entry.get("testIdx", 0), entry.get("promptIdx", 0)


def _selector(entry: Entry) -> Entry:
    """Tells the hook which of its tests to run, on which prompt and provider, and with which values of its lists."""
    return {
        "test": mark_of(entry)["test"],
        "prompt": entry["prompt"].get("label"),
        "provider": provider_label(entry),
        "vars": declared_variables(entry["testCase"].get("vars")),
    }


def _description_filter(filters: Sequence[str]) -> list[str]:
    """The flag that spares the tests that no filter can mean, as far as their descriptions tell."""
    patterns = []
    for text in filters:
        description = re.split(r"(?:^| )#| \[|[~…]", text)[0]  # without what `name_cases` adds to one
        words = description.split()
        if not words:  # so it may mean any test
            return []
        patterns.append(r"\s+".join(re.escape(word) for word in words))
    if not patterns:
        return []
    return ["--filter-pattern=" + "|".join(patterns)]
