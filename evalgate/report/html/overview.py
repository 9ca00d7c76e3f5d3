"""What the page says of the run as a whole."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from evalgate.base.manifest import BaselineInfo, GateRules, Manifest, Origin
from evalgate.base.text import clip, counted
from evalgate.gate.decision import Decision
from evalgate.gate.metrics import cost_per_trial
from evalgate.report import figures
from evalgate.report.changes import repeats, summary
from evalgate.report.edits import edits_in_full
from evalgate.report.html.markup import DOT, code, labelled, link, prose, timestamp
from evalgate.report.report import Report
from evalgate.report.worsenings import Worsening

MOST_MESSAGES = 50
_PRIVATE = "This run is private: prompts, replies, tool arguments and judges' reasons were not recorded."


class Tile(NamedTuple):
    label: str
    figure: str
    remark: str
    tone: str = ""  # the class that colours it


def messages(texts: Sequence[str], cases: Container[str]) -> list[Markup]:
    """The first texts, in which the names of `cases` are links."""
    shown = list(texts[:MOST_MESSAGES])
    if len(texts) > MOST_MESSAGES:
        shown.append(f"… and {len(texts) - MOST_MESSAGES:,} more")
    return [prose(text, cases=cases) for text in shown]


def notes(report: Report, worsenings: Sequence[Worsening]) -> list[str]:
    texts = [worsening.text for worsening in worsenings]
    texts += edits_in_full(report.decision.edits)
    if comparison := summary(report):
        texts.append(comparison)
    if report.manifest.plan.private:
        texts.append(_PRIVATE)
    texts += report.notes
    return [text for text in texts if text]


def whereabouts(manifest: Manifest) -> Markup:
    """The line under the verdict: what was tested, and where to read on."""
    origin = manifest.presentation.origin
    parts = list(_origin(origin))
    for target in manifest.plan.targets[:3]:
        parts.append(code(target.location))
    if origin.run_url:
        parts.append(link(origin.run_url, "Workflow run"))
    for place in manifest.presentation.links[:MOST_MESSAGES]:
        parts.append(link(place.url, clip(place.label, 100)))
    return Markup(DOT).join(parts)


def _origin(origin: Origin) -> Iterator[str]:
    if origin.repository:
        yield origin.repository
    if origin.pull_request:
        yield link(_url_in_repository(origin, f"pull/{origin.pull_request}"), f"#{origin.pull_request}")
    if origin.branch:
        yield code(origin.branch)
    if origin.commit:
        yield link(_url_in_repository(origin, f"commit/{origin.commit}"), code(origin.commit[:7]))


def _url_in_repository(origin: Origin, path: str) -> str | None:
    """None for a run that was not on GitHub."""
    repository_url, separator, _ = (origin.run_url or "").partition("/actions/runs/")
    if not separator:
        return None
    return f"{repository_url}/{path}"


def tiles(report: Report) -> Iterator[Tile]:
    if not report.has_trials:
        return
    counts = report.decision.counts
    metrics = report.decision.metrics
    of_all = f"of {counted(counts.planned, 'case')}"
    if report.has_several_targets:
        cases = counted(len({case.id for case in report.decision.cases}), "case")
        of_all = f"of {counts.planned:,}: {cases} on {len(report.manifest.plan.targets)} targets"

    yield Tile("Pass rate", figures.percent(counts.pass_rate), f"{counts.passed:,} of {counts.graded:,} graded")
    yield _count_tile("Passed", counts.passed, of_all, tone="pass")
    yield _failed_tile(report.decision, of_all)
    yield _count_tile("Could not run", counts.infrastructure_failure, of_all, tone="infra")
    if counts.skipped:
        yield Tile("Skipped", f"{counts.skipped:,}", of_all)
    if metrics.latency_p50_s is not None:
        p95 = figures.seconds(metrics.latency_p95_s)
        yield Tile("Latency p50", figures.seconds(metrics.latency_p50_s), f"p95 {p95}")
    cost = cost_per_trial(report.decision.cases)
    if cost is not None:
        yield Tile("Cost per trial", figures.dollars(cost), "of the agent")
    elif metrics.total_tokens is not None:
        yield Tile("Tokens", f"{metrics.total_tokens:,.0f}", "in graded trials")


def _count_tile(label: str, count: int, remark: str, tone: str) -> Tile:
    """A count of zero gets no colour."""
    if not count:
        return Tile(label, "0", remark)
    return Tile(label, f"{count:,}", remark, tone)


def _failed_tile(decision: Decision, of_all: str) -> Tile:
    excused = sum(case.excused for case in decision.cases)
    if excused == 0:
        remark = of_all
    elif excused == 1:
        remark = "1 does not block"
    else:
        remark = f"{excused:,} do not block"
    figure = f"{decision.counts.behavior_failure:,}"
    if any(case.blocks for case in decision.cases):
        return Tile("Failed", figure, remark, tone="fail")
    return Tile("Failed", figure, remark)


def run_facts(report: Report) -> Markup:
    plan = report.manifest.plan
    execution = report.manifest.execution
    presentation = report.manifest.presentation

    facts = {}
    if execution.started_at:
        facts["Started"] = timestamp(execution.started_at)
    if plan.evals:
        facts["Spent"] = DOT.join(figures.totals(report))
    facts["Config"] = code(presentation.config)
    if plan.selection.label:
        facts["Selection"] = plan.selection.label
    if plan.evals:
        facts["Gate"] = "; ".join(_rules(plan.gate))
    if plan.baseline:
        facts["Baseline"] = _baseline_facts(plan.baseline)
    if steadiness := repeats(report.decision.reliability):
        facts["Repeats"] = steadiness
    if execution.merged_shards:
        facts["Shards"] = f"{counted(execution.merged_shards, 'shard')} merged"
    if presentation.origin.commit:
        facts["Commit"] = code(presentation.origin.commit)
    if plan.suite_digest:
        facts["Suite digest"] = code(plan.suite_digest)
    if execution.records_digest:
        facts["Records digest"] = code(execution.records_digest)
    facts["Version"] = f"evalgate {execution.version}"
    return labelled(facts)


def _baseline_facts(baseline: BaselineInfo) -> Markup:
    parts = [baseline.kind, *_origin(baseline.origin)]
    if baseline.started_at:
        parts.append(timestamp(baseline.started_at))
    return Markup(DOT).join(parts)


def _rules(gate: GateRules) -> Iterator[str]:
    if gate.mode == "regression":
        yield f"blocks on regressions, with false alarms in at most {gate.false_alarm * 100:g}% of runs"
    if gate.min_pass_rate is not None:
        yield f"at least {gate.min_pass_rate * 100:g}% of cases must pass"
    elif gate.mode == "all":
        yield "every case must pass"
    for watch in gate.watch[:MOST_MESSAGES]:
        yield f"{clip(watch.figure, 80)} may worsen by {watch.allowed}"
    if gate.strict:
        yield "soft checks count"
    if gate.max_infrastructure_rate:
        yield f"at most {gate.max_infrastructure_rate * 100:g}% may be unable to run"
    yield f"at most {gate.max_skip_rate * 100:g}% may be skipped"
