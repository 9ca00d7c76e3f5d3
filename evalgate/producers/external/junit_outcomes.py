"""What a `<testcase>` comes to: whether an assertion failed and where, or the test could not run."""

import re

from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import digest_of
from evalgate.base.outcome import Outcome
from evalgate.producers.external.junit_reports import Entry, Problem
from evalgate.producers.external.junit_rows import failed_row
from evalgate.producers.external.pytest_events import OF_SUBTESTS
from evalgate.producers.external.sources import Sources
from evalgate.producers.external.tool import Failure, verdict_outcome

_EXCEPTION = re.compile(r"(Error|Exception|Timeout|Throwable)$|^[a-z]\w*(\.\w+)*\.[A-Z]\w*$")
_ASSERTION = re.compile(
    r"assert|expect(ation|ed)|ComparisonFailure|MultipleFailures|NotSatisfied|TestFailed|Xunit\.Sdk", re.I
)
_CLASS_NAME = re.compile(r"[\w.$]{1,80}")
_NO_TYPE = ("", "testCodeFailure")  # node:test's is the same for whatever a test throws
_NOT_RUN_TYPES = ("testTimeoutFailure", "hookFailed", "cancelledByParent")  # node:test's
# Where a runner that gives no type names the exception. Only at places that a test's own message cannot take.
_THROWN = (
    re.compile(r"^\S+\.py:\d+: (\w+)\Z", re.M),  # pytest
    re.compile(r"^  failureType: '\w+',\n  cause: \[?(\w+)", re.M),  # node:test
    re.compile(r"\A([\w.$]+)(?: \[\w+\])?: "),  # jest
    re.compile(r"^(\w+)(?: \[\w+\])?: .*\n    at ", re.M),  # mocha
)
_TIMED_OUT = re.compile(r'(Error: )?(thrown: "Exceeded timeout of|Timeout of \d+ms exceeded)|Failed: Timeout')
_PLAIN_ERROR = re.compile(r"^(  cause: \[?)?Error: ", re.M)
# Node.js and the SDKs of models throw a plain `Error` at an outage. Only at the start, where no reply is quoted.
_OUTAGE = re.compile(
    r"(Error: )?((connect|read|write|getaddrinfo) E[A-Z_]+\b|socket hang up|Connection error\.|Request timed out\."
    r"|(Request failed with status code |HTTP )?(429|50[0234]|529)([\s:]|$))"
)
_MARKED_LINE = re.compile(r"^ *>(?: +\d+ \|)? +(\S.*)", re.M)  # in the code that pytest and Playwright quote
_VITESTS_FRAME = re.compile(r"^ \u276f .*", re.M)
_MATCHER = re.compile(r"(expect(\.\w+)?\(.*)?\)?\.to[A-Z]\w*\(")


def outcome_of(entry: Entry, sources: Sources) -> Outcome:
    if entry.skip_reason is not None:
        return Outcome(skip_reason=entry.skip_reason)
    problems = [problem for problem in entry.problems if not OF_SUBTESTS.fullmatch(problem.message)]
    problems = problems or list(entry.problems)
    assertions = [problem for problem in problems if not _raised(problem, sources)]
    if problems and not assertions:
        cause = f"the test raised {_raised(problems[0], sources)}"
        return Outcome(fault=AttemptFailed("error_event", cause, problems[0].message, retryable=True).fault)
    failures = [Failure(problem.message, _place_of(problem, failed_row(entry), sources)) for problem in assertions]
    return verdict_outcome("junit", failures, entry.seconds, entry.numbers)


def _raised(problem: Problem, sources: Sources) -> str | None:
    """What the test raised. None if an assertion failed."""
    if problem.type in _NOT_RUN_TYPES or _TIMED_OUT.match(problem.message):
        return "an error"
    kind = _named_exception(problem) if problem.type in _NO_TYPE else problem.type
    is_exception = _EXCEPTION.search(kind) and not _ASSERTION.search(kind.replace("Unexpected", ""))
    if not kind and _PLAIN_ERROR.search(problem.trace) and _OUTAGE.match(problem.message):
        return "an error"
    if problem.is_error or (is_exception and not _is_from_vitests_matcher(problem, sources)):
        return kind if _CLASS_NAME.fullmatch(kind) else "an error"
    return None


def _is_from_vitests_matcher(problem: Problem, sources: Sources) -> bool:
    """A snapshot and a custom matcher throw a plain `Error`, from the line that calls them."""
    if problem.message.startswith("Snapshot "):
        return True
    innermost = _VITESTS_FRAME.search(problem.trace)
    if problem.type != "Error" or innermost is None:
        return False
    return any(_MATCHER.match(statement.removeprefix("await")) for statement in sources.statements_in(innermost[0]))


def _named_exception(problem: Problem) -> str:
    """Empty for a plain `Error`, which is also what jest's `expect` throws."""
    for pattern in _THROWN:
        if named := pattern.search(problem.trace):
            return "" if named[1] == "Error" else named[1]
    return ""


def _place_of(problem: Problem, row: list[str], sources: Sources) -> str:
    trace = problem.trace
    if problem.message != trace:  # it may quote an agent's reply
        trace = trace.replace(problem.message, "")
    statements = sources.statements_in(trace)
    if not statements and re.search(r"^E  |^ *> +\d+ \|", trace, re.M):
        statements = _MARKED_LINE.findall(trace)[:1]
    if not statements:
        return ""
    return digest_of(statements + row)[:16]
