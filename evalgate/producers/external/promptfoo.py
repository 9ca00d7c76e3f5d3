"""promptfoo, with its cache, sharing and telemetry off."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle

from evalgate.base.processes import Child
from evalgate.config.runtime import Runtime
from evalgate.gate.scheduling import Pace
from evalgate.producers.external.promptfoo_cases import (
    Groups,
    Identity,
    declared_variables,
    group_by_identity,
    name_cases,
)
from evalgate.producers.external.promptfoo_results import Entry, outcome_of
from evalgate.producers.external.tool import Order, Results, Tool
from evalgate.suite.external import URL_VARIABLE

_RESULTS_VERSION = 3
_A_TEST_FAILED = 100
_GIVES_UP_AT = (401, 403, 404, 501)  # after such a status from a provider it starts no further test
_LABEL_MATCHED = 200  # a prompt's label may be its whole text
_FLAGS = ("--no-cache", "--no-share", "--no-table", "--no-write", "--no-progress-bar")
_OFF = ("TELEMETRY", "UPDATE", "SHARING", "DEBUG_LOG", "ERROR_LOG")
_KEPT = ("GRADING_RESULT", "METADATA", "PROMPT_TEXT", "RESPONSE_OUTPUT", "TEST_VARS")
_VARIABLES = {
    **{f"PROMPTFOO_DISABLE_{feature}": "1" for feature in _OFF},
    **{f"PROMPTFOO_STRIP_{part}": "false" for part in _KEPT},
    "PROMPTFOO_CACHE_ENABLED": "false",
    "PROMPTFOO_FAILED_TEST_EXIT_CODE": str(_A_TEST_FAILED),
}
# With these, a test's result depends on the tests or prompts that ran beside it.
_INTERDEPENDENT = re.compile(r'\b_conversation\b|"(storeOutputAs|conversationId|select-best|max-score)"')


class Promptfoo(Tool):
    program = "promptfoo"
    pace: Pace = "batch"

    def __init__(self, arguments: Sequence[str], runtime: Runtime) -> None:
        super().__init__(arguments, runtime)
        self._identities: dict[str, Identity] = {}  # by the case's name
        self._entries: dict[Identity, Entry] = {}  # enough of the first run's to ask for its test again
        self._filter_flags: list[str] = []  # for the run's `filter`, in every run of the tool

    async def run(self, order: Order, results: Results) -> None:
        if order.trials is None:
            self._filter_flags = _description_filter(order.filters)
            groups = await self._run_first(order.url)
        else:
            groups = await self._run_again(order.trials, order.url)
        results.plan = {name: identity.definition for name, identity in self._identities.items()}

        names_by_identity = defaultdict(list)
        for name in order.trials or self._identities:
            names_by_identity[self._identities[name]].append(name)
        for identity, names in names_by_identity.items():  # cases that are alike take the entries in turn
            for name, entry in zip(cycle(names), groups.get(identity, ())):
                results.outcomes[name].append(entry["outcome"])

    async def _run_first(self, url: str | None) -> Groups:
        groups, templates = await self._evaluate([], url, may_be_empty=bool(self._filter_flags))
        self._identities = name_cases(groups, templates)
        self._entries = {identity: _as_failed(entries[0]) for identity, entries in groups.items()}
        tests = [entry["testCase"] for entry in self._entries.values()]
        if _INTERDEPENDENT.search(json.dumps([*templates, *tests])):
            self.pace = "whole"
        return groups

    async def _run_again(self, trials: Mapping[str, int], url: str | None) -> Groups:
        copies = Counter(self._identities[name] for name in trials)
        wanted = set(copies)
        # `--repeat` replaces the config's own `repeat`, each round of which is a case.
        repeats = max(copies.values())
        if self.pace != "whole":
            repeats *= min(trials.values())
        flags = ["--repeat", str(repeats)]
        if self.pace == "whole" or wanted == self._entries.keys():
            groups, _ = await self._evaluate(flags, url)
            return groups

        groups, _ = await self._evaluate(flags + self._flags_to_run_only(wanted), url, may_be_empty=True)
        if wanted <= groups.keys():
            return groups
        # promptfoo finds tests by their variables, and rebuilds those that it cannot find without all their settings.
        self.pace = "whole"
        return await self._run_again(trials, url) | groups

    def _flags_to_run_only(self, wanted: set[Identity]) -> list[str]:
        """Writes these cases to a file of results, as failed, and has promptfoo run what failed there."""
        path = self.scratch / "wanted.json"
        entries = [self._entries[identity] for identity in wanted]
        path.write_text(json.dumps({"results": {"version": _RESULTS_VERSION, "results": entries}}))
        flags = ["--filter-failing", str(path)]

        for entry in self._entries.values():
            # A test that names its own prompts or providers needs them all to be there.
            if any(entry["testCase"].get(key) for key in ("provider", "providers", "prompts")):
                return flags
        prompts = {identity.prompt for identity in wanted}
        if any(identity.prompt not in prompts for identity in self._entries):
            flags.append(f"--filter-prompts={_labels_pattern(prompts)}")
        providers = {identity.provider for identity in wanted}
        if any(identity.provider not in providers for identity in self._entries):
            flags.append(f"--filter-providers={_labels_pattern(providers)}")
        return flags

    async def _evaluate(
        self, flags: Sequence[str], url: str | None, *, may_be_empty: bool = False
    ) -> tuple[Groups, set[str]]:
        """Runs `promptfoo eval`. Returns the entries, each with its `outcome`, and the prompts' templates."""
        path = self.scratch / "results.json"
        path.unlink(missing_ok=True)
        config = self.arguments[0]
        words = ["eval", "-c", config, *_FLAGS, "-o", str(path), *self._filter_flags, *flags]
        child = await self.execute(words, url, **_VARIABLES)
        if child.code == 1 and "--filter-failing" in flags:  # its filters found nothing
            return {}, set()
        if child.code not in (0, _A_TEST_FAILED) or not path.exists():
            raise self.broke(f"promptfoo {child.ending} before it had finished", child)

        placeholders = self._placeholders(url)
        try:
            summary = json.loads(path.read_bytes())["results"]
            if summary["version"] != _RESULTS_VERSION:
                cause = f"promptfoo's results have version {summary['version']}, and evalgate reads {_RESULTS_VERSION}"
                raise self.broke(cause, child, "Upgrade whichever of the two is older")
            entries = [entry | {"outcome": outcome_of(entry)} for entry in summary["results"]]
            self._require_whole(entries, child, may_be_empty=may_be_empty)
            groups = group_by_identity(entries, placeholders, (self.runtime.folder / config).parent)
            templates = {prompt.get("raw") for prompt in summary.get("prompts", ())}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = f"promptfoo's results are not of the form that evalgate reads ({type(error).__name__})"
            raise self.broke(cause, child, "Use promptfoo 0.126, and please report this") from None
        return groups, templates

    def _placeholders(self, url: str | None) -> dict[str, str]:
        """What stands for the folder and the URL in a case's identity, since they differ from run to run."""
        folder = self.runtime.folder
        placeholders = {f"{folder.resolve()}/": "", f"{folder}/": ""}
        url = url or self.runtime.machine.environ.get(URL_VARIABLE)
        if url:
            placeholders[url.rstrip("/")] = f"${URL_VARIABLE}"
        return placeholders

    def _require_whole(self, entries: Sequence[Entry], child: Child, *, may_be_empty: bool) -> None:
        if not entries and not may_be_empty:
            raise self.broke("promptfoo ran no test", child)
        for entry in entries:
            status = _http_status(entry)
            if status in _GIVES_UP_AT:
                cause = f"a provider answered HTTP {status}, at which promptfoo leaves out the remaining tests"
                raise self.broke(cause, child, "Check the provider's URL, model and key")


def _http_status(entry: Entry) -> object:
    response = entry.get("response") or {}
    metadata = response.get("metadata") or {}
    http = metadata.get("http") or {}
    return http.get("status")


def _as_failed(entry: Entry) -> Entry:
    """An entry that `--filter-failing` picks. It lacks the first run's session, which promptfoo would use again."""
    kept = {key: entry[key] for key in ("promptId", "promptIdx", "testIdx", "provider", "testCase") if key in entry}
    return kept | {"vars": declared_variables(entry.get("vars")), "success": False, "failureReason": 1}


def _labels_pattern(labels: Iterable[str]) -> str:
    """A regular expression for the starts of these labels, up to any placeholder."""
    starts = [re.escape(label.partition("$")[0][:_LABEL_MATCHED]) for label in labels]
    return f"^({'|'.join(starts)})"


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
