"""What the page says of the run as a whole."""

from collections.abc import Container, Iterator, Sequence

from markupsafe import Markup

from evalgate.base.records import GateRules, Manifest, Origin
from evalgate.base.text import clip, counted
from evalgate.gate.metrics import cost_per_trial
from evalgate.report import figures
from evalgate.report.changes import repeats, summary
from evalgate.report.edits import edits_in_full
from evalgate.report.html.markup import code, labelled, link, moment, prose
from evalgate.report.report import Report
from evalgate.report.totals import totals
from evalgate.report.worsenings import worsenings

MOST_MESSAGES = 50
_PRIVATE = "This run is private: prompts, replies, tool arguments and judges' reasons were not recorded."


def messages(texts: Sequence[str], cases: Container[str]) -> list[Markup]:
    more = [f"… and {len(texts) - MOST_MESSAGES:,} more"] if len(texts) > MOST_MESSAGES else []
    return [prose(text, cases=cases) for text in (*texts[:MOST_MESSAGES], *more)]


def notes(report: Report) -> list[str]:
    said = [*worsenings(report), *edits_in_full(report.decision.edits), summary(report)]
    said += [_PRIVATE if report.manifest.private else "", *report.notes]
    return [text for text in said if text]


def whereabouts(manifest: Manifest) -> Markup:
    """The line under the verdict: what was tested, and where to read on."""
    origin = manifest.origin
    parts = [
        *_origin(origin),
        *(code(target.location) for target in manifest.targets[:3]),
        *([link(origin.run_url, "Workflow run")] if origin.run_url else []),
        *(link(each.url, clip(each.label, 100)) for each in manifest.links[:MOST_MESSAGES]),
    ]
    return Markup(" · ").join(parts)


def _origin(origin: Origin) -> Iterator[str]:
    home, on_github, _ = (origin.run_url or "").partition("/actions/runs/")
    if origin.repository:
        yield origin.repository
    if origin.pull_request:
        yield link(on_github and f"{home}/pull/{origin.pull_request}", f"#{origin.pull_request}")
    if origin.branch:
        yield code(origin.branch)
    if origin.commit:
        yield link(on_github and f"{home}/commit/{origin.commit}", code(origin.commit[:7]))


def tiles(report: Report) -> Iterator[tuple[str, str, str, str]]:
    """Class, label, figure and remark."""
    counts, metrics, blocking = report.decision.counts, report.decision.metrics, len(report.decision.blocking)
    if not any(case.planned for case in report.decision.cases):
        return

    pooled = ", on all targets" if len(report.manifest.targets) > 1 else ""

    def tile(tone: str, label: str, count: int, remark: str = "") -> tuple[str, str, str, str]:
        return tone if count else "", label, f"{count:,}", remark or f"of {counted(counts.planned, 'case')}{pooled}"

    yield "", "Pass rate", figures.percent(counts.pass_rate), f"{counts.passed:,} of {counts.graded:,} graded"
    yield tile("pass", "Passed", counts.passed)
    tolerated = counts.behavior_failure - blocking
    remark = f"{tolerated:,} {'does' if tolerated == 1 else 'do'} not block" if tolerated else ""
    yield tile("fail" if blocking else "", "Failed", counts.behavior_failure, remark)
    yield tile("infra", "Could not run", counts.infrastructure_failure)
    if counts.skipped:
        yield tile("", "Skipped", counts.skipped)
    if metrics.latency_p50_s is not None:
        yield "", "Latency p50", figures.seconds(metrics.latency_p50_s), f"p95 {figures.seconds(metrics.latency_p95_s)}"
    tokens = "" if metrics.total_tokens is None else f"{metrics.total_tokens:,.0f}"
    if (cost := cost_per_trial(report.decision.cases)) is not None:
        yield "", "Cost per trial", figures.dollars(cost), "of the agent"
    elif tokens:
        yield "", "Tokens", tokens, "in graded trials"


def run_facts(report: Report) -> Markup:
    manifest = report.manifest
    baseline = manifest.baseline
    facts = {
        "Started": moment(manifest.started_at),
        "Spent": " · ".join(totals(report)) if manifest.evals else None,
        "Config": code(manifest.config),
        "Selection": manifest.selection.label,
        "Gate": "; ".join(_rules(manifest.gate)) if manifest.evals else None,
        "Baseline": baseline
        and Markup(" · ").join(filter(None, [baseline.kind, *_origin(baseline.origin), moment(baseline.started_at)])),
        "Repeats": repeats(report),
        "Shards": f"{counted(manifest.merged_shards, 'shard')} merged" if manifest.merged_shards else None,
        "Commit": manifest.origin.commit and code(manifest.origin.commit),
        "Suite digest": manifest.suite_digest and code(manifest.suite_digest),
        "Records digest": manifest.records_digest and code(manifest.records_digest),
        "Version": f"evalgate {manifest.version}",
    }
    return labelled((label, value) for label, value in facts.items() if value)


def _rules(gate: GateRules) -> Iterator[str]:
    if gate.mode == "regression":
        yield f"blocks on regressions, with false alarms in at most {gate.false_alarm * 100:g}% of runs"
    if gate.min_pass_rate is not None:
        yield f"at least {gate.min_pass_rate * 100:g}% of cases must pass"
    elif gate.mode == "all":
        yield "every case must pass"
    yield from (f"{clip(watch.figure, 80)} may worsen by {watch.allowed}" for watch in gate.watch[:MOST_MESSAGES])
    if gate.strict:
        yield "soft checks count"
    if gate.max_infrastructure_rate:
        yield f"at most {gate.max_infrastructure_rate * 100:g}% may be unable to run"
    yield f"at most {gate.max_skip_rate * 100:g}% may be skipped"
