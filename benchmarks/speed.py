"""Times evalgate beside its peers, in turns, on an agent that takes 100 ms a reply.

See docs/reference/performance.md.
"""

import argparse
import compileall
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import HERE, Measured, agent, evalgate, measure, results, write_suite
from evalgate.report.outputs import compile_templates

CONCURRENCY = "64"
PEERS = ("pydantic-evals", "promptfoo", "inspect")


def write_promptfoo_suite(folder: Path, url: str) -> None:
    rows = (folder / "rows.jsonl").read_text().splitlines()
    (folder / "tests.jsonl").write_text("".join(f'{{"vars": {row}}}\n' for row in rows))
    request = {"url": url, "method": "POST", "body": {"messages": [{"role": "user", "content": "{{prompt}}"}]}}
    config = {
        "prompts": ["{{input}}"],
        "providers": [{"id": "http", "config": request | {"transformResponse": "json.choices[0].message.content"}}],
        "defaultTest": {"assert": [{"type": "contains", "value": "{{expected}}"}]},
        "tests": "file://tests.jsonl",
    }
    (folder / "promptfooconfig.json").write_text(json.dumps(config))


def run_once(tool: str, cases: int, url: str, peers: Path) -> Measured:
    with tempfile.TemporaryDirectory() as name:
        folder, env = Path(name), {}
        write_suite(folder, cases)
        if tool == "evalgate":
            command = evalgate("--url", url, "--concurrency", CONCURRENCY)
        elif tool == "A bare loop":
            command = [sys.executable, f"{HERE}/bare_loop.py", url, CONCURRENCY]
        elif tool == "promptfoo":
            write_promptfoo_suite(folder, url)
            quiet = ["--no-cache", "--no-table", "--no-progress-bar"]
            command = [f"{peers}/pf/node_modules/.bin/promptfoo", "eval", "-j", CONCURRENCY, "-o", "out.json", *quiet]
            env = {"PATH": f"{peers}/node24/bin:{os.environ['PATH']}", "PROMPTFOO_CONFIG_DIR": name}
            env |= {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"}
        else:
            command = [f"{peers}/peers/bin/python", f"{HERE}/peers/with_{tool.replace('-', '_')}.py", url, CONCURRENCY]
        measured = measure(command, folder, env)
        log = (folder / "log").read_text()
        said = re.findall(r"([0-9,]+) passed", log) or ["0"]
        passed = results(folder)["counts"]["passed"] if tool == "evalgate" else int(said[-1].replace(",", ""))
        if passed != cases:  # a tool that broke would look fast
            raise SystemExit(f"{tool} passed {passed} of {cases} cases:\n{log[-2000:]}")
        return measured


def cell(runs: list[Measured]) -> str:
    wall, cpu, peak = (median(getattr(run, name) for run in runs) for name in ("wall_s", "cpu_s", "peak_mb"))
    return f"{wall:.2f} s, {cpu:.1f} s CPU, {peak:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where peers/install.sh put the peers.")
    parser.add_argument("--cases", type=int, nargs="+", default=[1, 2000, 20_000])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    compileall.compile_dir(HERE.parent / "evalgate", quiet=1)  # as pip does for the peers
    compile_templates()  # as the image does
    tools = ["A bare loop", "evalgate", *given.peers]
    print(f"| Cases | {' | '.join(tools)} | evalgate ÷ fastest peer |\n|--:|{'---|' * len(tools)}--:|")
    with agent() as url:
        for cases in given.cases:
            rounds = [
                [run_once(tool, cases, url, given.folder.absolute()) for tool in tools] for _ in range(given.rounds)
            ]
            ratio = median(ours.wall_s / min(peer.wall_s for peer in peers) for _, ours, *peers in rounds)
            cells = [cell(list(runs)) for runs in zip(*rounds, strict=True)]
            print(f"| {cases:,} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
