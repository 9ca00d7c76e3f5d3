"""Seven pull requests on a shop's agent. `python -m tests.report.pull_requests` writes their comments anew."""

import re
import tempfile
from pathlib import Path

from evalgate.base.manifest import Manifest, Origin
from evalgate.gate.evidence import Evidence
from evalgate.gate.verdict import decide
from evalgate.report.comment import render_comment
from evalgate.report.report import Report
from evalgate.store.folder import Store
from tests.fakes.agent import Agent, completion
from tests.fakes.server import Response
from tests.project import Project

SNAPSHOTS = Path(__file__).parent / "comments"
RUN_URL = "https://github.example.com/acme/shop/actions/runs/1"
PRICE = {"input_per_mtok": 3, "output_per_mtok": 15}
ORDERS = {
    "id": "orders",
    "dataset": "orders.jsonl",
    "send": "Where is order {{ id }}?",
    "assert": [{"called_tool": "find_order", "with": {"order": "{{ id }}"}}],
}
REFUND = {"id": "refund", "send": "How long does a refund take?", "assert": [{"contains": "5 days"}]}
HOURS = {"id": "hours", "send": "When are you open?", "assert": [{"contains": "9 to 5"}]}


def shop(*, tool="find_order", days=5, tokens=400, down_from=None):
    def reply(message):
        if order := re.search(r"order (\d+)", message):
            if down_from and int(order[1]) >= down_from:
                return Response({"error": f"the order service is down (request {order[1]}07)"}, 503)
            return completion("It is on its way.", tools=[(tool, {"order": int(order[1])})], usage=(tokens, 20))
        said = f"Your money is back within {days} days." if "refund" in message else "We are open from 9 to 5."
        return completion(said, usage=(tokens, 20))

    return Agent(reply)


def configure(project, *, orders=10, evals=(ORDERS, REFUND, HOURS), gate=None, **settings):
    project.write("orders.jsonl", [{"id": 100 + number} for number in range(orders)])
    usual = {"evals": evals, "gate": {"mode": "regression", **(gate or {})}, "retries": 0, "concurrency": 1}
    project.config(usual | (settings or {"target": {"price": PRICE}}))


def against_main(project, changed, *, before=None, **settings):
    configure(project, **(settings if before is None else before))
    with shop() as agent:
        project.run("--url", agent.url, "--repeats", 5, "--out", "main")
    configure(project, **settings)
    with changed as agent:
        return project.run("--url", agent.url, "--baseline", "main")


def three_targets(project):
    with shop() as large, shop(days=7, tokens=150) as small, shop(tool="get_order", tokens=90) as tiny:
        agents = {"large": large, "small": small, "tiny": tiny}
        targets = {name: {"url": agent.url, "price": PRICE} for name, agent in agents.items()}
        configure(project, gate={"mode": "all"}, targets=targets)
        return project.run()


PULL_REQUESTS = {
    "green": lambda project: against_main(project, shop()),
    "one-regression": lambda project: against_main(project, shop(days=7)),
    "two-causes": lambda project: against_main(project, shop(tool="lookup_order", days=7), orders=59),
    "outage": lambda project: against_main(project, shop(down_from=106)),
    "three-targets": three_targets,
    "watched-cost": lambda project: against_main(project, shop(tokens=1900), gate={"watch": {"total_cost_usd": "20%"}}),
    "changed-suite": lambda project: against_main(
        project, shop(days=7), before={}, evals=(ORDERS, HOURS | {"assert": [{"contains": "open"}]})
    ),
}


def as_on_a_pull_request(out, *, latency_s=None):
    """The run's report, with the addresses and the commit that the action would have known, and fixed times."""
    store, evidence, attempts = Store.open(out), Evidence(), {}
    for side in ("head", "baseline"):
        for entry in (each for key in store.evidence.cases(side) for each in store.evidence.attempts(key, side)):
            attempt = store.read(entry.id)
            turns = [turn.model_copy(update={"latency_s": latency_s or turn.latency_s}) for turn in attempt.turns]
            attempts[entry.id] = attempt.model_copy(update={"turns": turns})
            evidence.add(attempts[entry.id])

    def hosted(target):
        host = f"pr-42.{'preview' if target.name == 'default' else target.name}.example.com"
        return target.model_copy(update={"location": host, "url": f"https://{host}"})

    manifest = store.manifest
    main = {"origin": Origin(commit="9b1e77d", branch="main"), "started_at": "2026-01-05T09:30:00Z"}
    changes = {
        "targets": list(map(hosted, manifest.plan.targets)),
        "origin": Origin(commit="4f2a9c1".ljust(40, "0"), repository="acme/shop", pull_request=42, run_url=RUN_URL),
        "report_url": f"{RUN_URL}/artifacts/1",
        "duration_s": 14,
        "baseline": manifest.plan.baseline and manifest.plan.baseline.model_copy(update=main),
    }
    manifest = Manifest.from_json(manifest.to_json() | changes)
    return Report(manifest, decide(manifest, evidence), evidence, attempts.__getitem__)


def comment_on(name, project):
    return render_comment(as_on_a_pull_request(PULL_REQUESTS[name](project).out, latency_s=0.8))


if __name__ == "__main__":
    for name in PULL_REQUESTS:
        with tempfile.TemporaryDirectory() as folder:
            (SNAPSHOTS / f"{name}.md").write_text(comment_on(name, Project(Path(folder))), "utf-8")
