"""A suite of one-word cases, the base branch's agent and the pull request's."""

import itertools
import json
import threading

from tests.fakes.agent import Agent
from tests.fakes.server import Response


def scripted(**scripts):
    """A case's answers in turn, over and over: P is right, F is wrong, U is an error. Unnamed cases are right."""
    turns, lock = {case: itertools.cycle(script) for case, script in scripts.items()}, threading.Lock()

    def reply(case):
        with lock:
            letter = next(turns[case]) if case in turns else "P"
        return {"P": "right", "F": f"wrong about {case}", "U": Response({"error": "down"}, 400)}[letter]

    return reply


class Scene:
    def __init__(self, project, closing):
        self.project = project
        self.base, self.head = closing(Agent(scripted())), closing(Agent(scripted()))
        self.suite()

    def suite(self, cases="refund faq track", gate=None, edits=None, **settings):
        evals = [
            {"id": case, "send": case, "assert": [{"equals": "right"}], **(edits or {}).get(case, {})}
            for case in cases.split()
        ]
        # One at a time, so that a script's letters fall on the trials in order.
        self.project.config(
            {"evals": evals, "gate": {"mode": "regression", **(gate or {})}, "concurrency": 1, **settings}
        )

    def store(self, *arguments, repeats=5, **scripts):
        self.base.reply = scripted(**scripts)
        return self.project.run("--url", self.base.url, "--repeats", repeats, "--out", "base", *arguments)

    def run(self, *arguments, **scripts):
        self.head.reply = scripted(**scripts)
        return self.project.run("--url", self.head.url, *arguments)

    def against_stored(self, *arguments, **scripts):
        return self.run("--baseline", "base", *arguments, **scripts)

    def against_live(self, *arguments, base=None, **scripts):
        self.base.reply = scripted(**(base or {}))
        return self.run("--baseline-url", self.base.url, *arguments, **scripts)


def changes(run):
    return {case["id"]: case["change"] for case in run.results["cases"]}


def copied(run):
    return [json.loads(line) for line in run.file("baseline.jsonl").splitlines()]
