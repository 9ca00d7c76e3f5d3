"""promptfoo, with its cache, sharing and telemetry off."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

from evalgate.base.processes import Child
from evalgate.config.runtime import Runtime
from evalgate.gate.regression import Pace
from evalgate.harnesses.promptfoo_cases import Identity, by_identity, named, own_variables
from evalgate.harnesses.promptfoo_results import Entry, outcome_of
from evalgate.harnesses.tool import URL_VARIABLE, Order, Results, Tool

_RESULTS_VERSION = 3
_A_TEST_FAILED = 100
_GIVES_UP_AT = (401, 403, 404, 501)  # after such a status from a provider it starts no further test
_LABEL_MATCHED = 200  # a prompt's label may be its whole text
_FLAGS = ("--no-cache", "--no-share", "--no-table", "--no-write", "--no-progress-bar")
_OFF = ("TELEMETRY", "UPDATE", "SHARING", "DEBUG_LOG", "ERROR_LOG")
_KEPT = ("GRADING_RESULT", "METADATA", "PROMPT_TEXT", "RESPONSE_OUTPUT", "TEST_VARS")
_VARIABLES = {
    **{f"PROMPTFOO_DISABLE_{each}": "1" for each in _OFF},
    **{f"PROMPTFOO_STRIP_{each}": "false" for each in _KEPT},
    "PROMPTFOO_CACHE_ENABLED": "false",
    "PROMPTFOO_FAILED_TEST_EXIT_CODE": str(_A_TEST_FAILED),
}
# With these, a test's result depends on the tests or prompts that ran beside it.
_INTERDEPENDENT = re.compile(r'\b_conversation\b|"(storeOutputAs|conversationId|select-best|max-score)"')

Groups = dict[Identity, list[Entry]]


class Promptfoo(Tool):
    program = "promptfoo"
    pace: Pace = "batch"

    def __init__(self, arguments: Sequence[str], runtime: Runtime) -> None:
        super().__init__(arguments, runtime)
        self._identities: dict[str, Identity] = {}  # by the case's name
        self._entries: dict[Identity, Entry] = {}  # enough of the first run's to ask for its test again
        self._scope: list[str] = []

    async def run(self, order: Order, results: Results) -> None:
        if order.trials is None:
            self._scope = _described_by(order.filters)
            groups = await self._first_run(order.url)
        else:
            groups = await self._again(order.trials, order.url)
        results.plan = {name: identity.definition for name, identity in self._identities.items()}
        names = defaultdict(list)
        for name in order.trials or self._identities:
            names[self._identities[name]].append(name)
        for identity, own in names.items():
            for name, entry in zip(cycle(own), groups.get(identity, ())):
                results.outcomes[name].append(entry["outcome"])

    async def _first_run(self, url: str | None) -> Groups:
        groups, templates = await self._evaluate([], url, may_be_empty=bool(self._scope))
        self._identities = named(groups, templates)
        self._entries = {identity: _as_failed(entries[0]) for identity, entries in groups.items()}
        if _INTERDEPENDENT.search(json.dumps([*templates, *(each["testCase"] for each in self._entries.values())])):
            self.pace = "whole"
        return groups

    async def _again(self, trials: Mapping[str, int], url: str | None) -> Groups:
        wanted = {self._identities[name] for name in trials}
        # It replaces the config's own `repeat`, each round of which is a case.
        copies = max(Counter(self._identities[name] for name in trials).values())
        repeat = ["--repeat", str(copies * (1 if self.pace == "whole" else min(trials.values())))]
        if self.pace != "whole" and wanted != self._entries.keys():
            groups, _ = await self._evaluate([*repeat, *self._narrowed_to(wanted)], url, may_be_empty=True)
            if wanted <= groups.keys():
                return groups
            # It finds tests by their variables, and rebuilds those that it cannot find without all their settings.
            self.pace = "whole"
            return await self._again(trials, url) | groups
        return (await self._evaluate(repeat, url))[0]

    def _narrowed_to(self, wanted: set[Identity]) -> Iterator[str]:
        entries, path = [self._entries[identity] for identity in wanted], self.scratch / "wanted.json"
        path.write_text(json.dumps({"results": {"version": _RESULTS_VERSION, "results": entries}}))
        yield from ("--filter-failing", str(path))
        # A test that names its own prompts or providers needs them all to be there.
        tests = [each["testCase"] for each in self._entries.values()]
        if not any(test.get(key) for test in tests for key in ("provider", "providers", "prompts")):
            for column in ("prompt", "provider"):
                labels, every = ({getattr(each, column) for each in group} for group in (wanted, self._entries))
                starts = (re.escape(label.partition("$")[0][:_LABEL_MATCHED]) for label in labels)
                yield from [f"--filter-{column}s=^({'|'.join(starts)})"] if labels != every else ()

    async def _evaluate(
        self, flags: Sequence[str], url: str | None, *, may_be_empty: bool = False
    ) -> tuple[Groups, set[str]]:
        """The entries, each with its `outcome`, and the prompts' templates."""
        path = self.scratch / "results.json"
        path.unlink(missing_ok=True)
        words = ["eval", "-c", self.arguments[0], *_FLAGS, "-o", str(path), *self._scope, *flags]
        child = await self.execute(words, url, **_VARIABLES)
        if child.code == 1 and "--filter-failing" in flags:  # its filters found nothing
            return {}, set()
        if child.code not in (0, _A_TEST_FAILED) or not path.exists():
            raise self.broke(f"promptfoo {child.ending} before it had finished", child)
        folder, url = self.runtime.folder, url or self.runtime.settings.environ.get(URL_VARIABLE)
        places = {f"{folder.resolve()}/": "", f"{folder}/": ""} | ({url.rstrip("/"): f"${URL_VARIABLE}"} if url else {})
        try:
            summary = json.loads(path.read_bytes())["results"]
            if summary["version"] != _RESULTS_VERSION:
                found = f"promptfoo's results have version {summary['version']}, and evalgate reads {_RESULTS_VERSION}"
                raise self.broke(found, child, "Upgrade whichever of the two is older")
            entries = [entry | {"outcome": outcome_of(entry)} for entry in summary["results"]]
            self._require_whole(entries, child, may_be_empty=may_be_empty)
            return by_identity(entries, places, (folder / self.arguments[0]).parent), {
                prompt.get("raw") for prompt in summary.get("prompts", ())
            }
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            found = f"promptfoo's results are not of the form that evalgate reads ({type(error).__name__})"
            raise self.broke(found, child, "Use promptfoo 0.126, and please report this") from None

    def _require_whole(self, entries: Sequence[Entry], child: Child, *, may_be_empty: bool) -> None:
        if not (entries or may_be_empty):
            raise self.broke("promptfoo ran no test", child)
        for response in (entry.get("response") or {} for entry in entries):
            if (status := ((response.get("metadata") or {}).get("http") or {}).get("status")) in _GIVES_UP_AT:
                found = f"a provider answered HTTP {status}, at which promptfoo leaves out the remaining tests"
                raise self.broke(found, child, "Check the provider's URL, model and key")


def _as_failed(entry: Entry) -> Entry:
    """Without the first run's session, which promptfoo would hand to the next."""
    kept = {key: entry[key] for key in ("promptId", "promptIdx", "testIdx", "provider", "testCase") if key in entry}
    return kept | {"vars": own_variables(entry.get("vars")), "success": False, "failureReason": 1}


def _described_by(filters: Sequence[str]) -> list[str]:
    """Spares the tests that no filter can mean, as far as their descriptions tell."""
    starts = [re.split(r"(?:^| )#| \[|[~…]", text)[0].split() for text in filters]
    patterns = (r"\s+".join(map(re.escape, words)) for words in starts)
    return ["--filter-pattern=" + "|".join(patterns)] if starts and all(starts) else []
