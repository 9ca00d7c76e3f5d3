"""Any command that writes JUnit XML. It can only run everything."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import ParseError

from evalgate.base.json_values import digest_of
from evalgate.base.processes import Child
from evalgate.config.runtime import Runtime
from evalgate.producers.external.junit_cases import (
    Cases,
    fingerprints_of,
    named_cases,
    numbered_names,
    repeats_of,
    retries_failures,
    tries_of,
)
from evalgate.producers.external.junit_outcomes import outcome_of
from evalgate.producers.external.junit_reports import Entry, Report, find_reports, read_into
from evalgate.producers.external.sources import Sources
from evalgate.producers.external.tool import Order, Results, Tool, ToolBroke

_SHELL_CODES = range(126, 160)  # not found, or ended by a signal
# jest-junit leaves out a file that fails to load, and Playwright a test's earlier tries, unless they are told.
_VARIABLES = {"JEST_JUNIT_REPORT_TEST_SUITE_ERRORS": "true", "PLAYWRIGHT_JUNIT_INCLUDE_RETRIES": "1"}
# What pytest, Playwright and nextest print when they give up, and the flags that tell a runner to at its first failure.
_STOPPED = re.compile(r"^!+ .*stopping after \d+ failures|^ +\d+ did not run$|tests? (was|were) not run due to")
_STOPPING_FLAG = re.compile(
    r"(?<!\S)(--bail|--exitfirst|--?fail-?fast|--stop-on-failure)(?![\w-]|[= ](0|[2-9]|1\d|false))"
    r"|\b(pytest\b[^;&|]* -[qvs]*x[qvs]*|mocha\b[^;&|]* -b)(?!\S)"
)


class Junit(Tool):
    def __init__(self, arguments: Sequence[str], runtime: Runtime) -> None:
        super().__init__(arguments, runtime)
        self._command, self._name = arguments
        self._sources = Sources(runtime)
        self._written: list[Path] = []  # by the last run

    async def run(self, order: Order, results: Results) -> None:
        self._remove_stale()
        before = self._versions()
        child = await self.execute(self._command, order.url, **_VARIABLES)
        report = self._read_reports([path for path, now in self._versions().items() if now != before.get(path)], child)
        self._require_whole(report, child)

        cases = named_cases(report.entries, self.runtime.folder, self._sources)
        results.plan = dict.fromkeys(cases, "junit")  # the file does not say what a test checks
        skips = digest_of([self._command, self._sources.lines_that_may_skip()])
        results.fingerprints = fingerprints_of(cases, self.runtime.folder, skips, self._sources)
        results.repeats = repeats_of(cases)
        for name, [entry, *_] in cases.items():
            if entry.status == "skipped" and not self._is_marked_xfail(entry) and self._sources.has_test(name):
                results.skipped.add(name)
        results.gaps = _gaps(cases, child)
        results.unreported_titles = self._sources.unreported_titles(cases)
        if child.code and self._stopped_early(child):
            cause = "its runner stopped early, at a failure, so the tests after that one did not run"
            results.objection = ToolBroke(cause, "Take `-x`, `--bail` or the like out of its command and settings")
        self._add_outcomes(cases, numbered_names(report.entries), child, results)

    def removed_among(self, names: Sequence[str], reported: Sequence[str]) -> list[str]:
        """By the team's files of tests, if those spell out every test that is still reported."""
        with_rows = {name.partition("[")[0] for name in reported if name.endswith("]")}
        can_tell = all(self._sources.has_test(name) for name in reported)
        removed = []
        for name in names:
            is_a_row = name.endswith("]") and name.partition("[")[0] in with_rows
            if is_a_row or (can_tell and not self._sources.has_test(name)):
                removed.append(name)
        return removed

    def _is_marked_xfail(self, entry: Entry) -> bool:
        """As against a test that gives up, by calling `pytest.xfail` with this reason."""
        if not entry.is_xfail:
            return False
        reason = "".join((entry.skip_reason or "").split())
        calls = (f"pytest.xfail({quote}{reason}{quote}" for quote in "'\"")
        return not any(call in line for call in calls for line in self._sources.lines_that_may_skip())

    def _add_outcomes(self, cases: Cases, numbered: Mapping[int, str], child: Child, results: Results) -> None:
        forgives_retried = retries_failures(cases, command_failed=bool(child.code))
        counted = {}  # by name, the entries that are trials
        for name, runs in cases.items():
            counted[name] = runs
            if results.repeats == 1:
                tries = tries_of(runs, forgives_retried=forgives_retried)
                counted[name] = [tries.deciding]
                if tries.others:
                    results.retried[name] = [outcome_of(entry, self._sources) for entry in tries.others]
            if runs[0].position in numbered:
                results.numbered[name] = [numbered[entry.position] for entry in (counted[name][0], *runs)]
        for name, entries in counted.items():
            results.outcomes[name] += [outcome_of(entry, self._sources) for entry in entries]
            results.report()

    def _remove_stale(self) -> None:
        """Some runners skip their tests while their reports exist.

        A pattern may match the team's own files too, so of those only what the last run wrote is removed.
        """
        named = self.runtime.folder / self._name
        try:
            for path in [named] if named.is_file() else self._written:
                with suppress(FileNotFoundError), path.open("rb") as file:
                    if b"testsuite" in file.read(64 * 1024).replace(b"\0", b""):
                        path.unlink()
        except OSError as error:
            cause = f"an earlier `{self._name}` cannot be removed: {error.strerror}"
            raise ToolBroke(cause, "Name another `file`") from None

    def _versions(self) -> dict[Path, int]:
        versions = {}
        for path in find_reports(self.runtime.folder, self._name):
            with suppress(OSError):
                versions[path] = path.stat().st_ctime_ns
        return versions

    def _read_reports(self, paths: Sequence[Path], child: Child) -> Report:
        advice = "Check that it runs by hand, and that `file` is where it writes JUnit XML"
        if not paths:
            raise self.broke(f"the command {child.ending}, and did not write `{self._name}`", child, advice)
        report = Report()
        self._written = []
        for path in paths:
            try:
                if read_into(report, path):
                    self._written.append(path)
            except (OSError, ParseError, LookupError, ValueError) as error:
                cause = f"the command {child.ending}, and `{path.name}` is empty, cut short or no XML ({error})"
                raise self.broke(cause, child, advice) from None
        if not self._written:
            raise self.broke(f"`{self._name}` is XML, but not JUnit's", child, advice)
        return report

    def _require_whole(self, report: Report, child: Child) -> None:
        name, code = self._name, child.code or 0
        failed = sum(entry.status == "failed" for entry in report.entries)
        if code < 0 or (code in _SHELL_CODES and code != failed):  # some runners exit with the number of failures
            raise self.broke(f"the command {child.ending}, so `{name}` may lack tests", child)
        if not report.entries:
            raise self.broke(f"the command {child.ending}, and `{name}` holds no test", child)
        shows_failure = any(entry.problems or entry.reruns for entry in report.entries)
        if report.has_suite_failure or (report.counts_failures and not shows_failure) or (code and not failed):
            raise self.broke(f"the command {child.ending}, and failed in a way that no test in `{name}` shows", child)

    def _stopped_early(self, child: Child) -> bool:
        return bool(_STOPPING_FLAG.search(self._command)) or any(_STOPPED.search(line) for line in child.last_lines)


def _gaps(cases: Cases, child: Child) -> dict[str, str]:
    gaps = {}
    for name, [entry, *_] in cases.items():
        if (entry.skip_reason or "").startswith("could not import"):  # from `importorskip`
            gaps[name] = "pytest skipped it for want of a package"
        if entry.skip_reason == "collection skipped":  # pytest's, with the module as the name
            gaps[f"{entry.name}::"] = gaps[f"{entry.name}."] = "pytest skipped its whole file"
    if child.code:
        gaps[""] = f"the command {child.ending}, and its report lacks this test"
    return gaps
