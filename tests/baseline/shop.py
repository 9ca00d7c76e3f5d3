"""A project under git with ten cases, whose function answers from a module, an index, a variable and a package."""

import sys

from tests.repository import FUNCTION, commit

CASES = [f"q{number}" for number in range(10)]
APP = """
    import os
    from pathlib import Path
    from policy import BROKEN

    def answer(message):
        with open(os.environ["CALLS"], "a") as calls:
            print(os.getcwd(), message, file=calls)
        if message in os.environ.get("NEEDED_BY", message).split():
            if not Path(os.environ.get("NEEDS", ".")).exists():
                return "I lack a file"
            if os.environ.get("DOWN_OUTSIDE", os.getcwd()) != os.getcwd():
                raise ConnectionError
        return "wrong" if message in (BROKEN + " " + os.environ.get("BROKEN", "")).split() else "right"
"""


def evals(cases=CASES, **edits):
    return [{"id": case, "send": case, "assert": [{"equals": "right"}]} | edits.get(case, {}) for case in cases]


def first(count):
    return " ".join(CASES[:count])


class Shop:
    def __init__(self, project):
        self.project = project
        self.calls = project.folder.parent / "calls"
        self.records = project.folder.parent / "record"
        self.variables = {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin", "CALLS": str(self.calls)}
        project.write("app.py", APP)
        project.write(".gitignore", "evalgate-results\n__pycache__\n/index\n.venv\n.env")
        self.breaks("")
        self.config()

    def config(self, **settings):
        config = {"target": FUNCTION, "gate": {"mode": "regression"}, "retries": 0, "concurrency": 1, "evals": evals()}
        self.project.config(config | settings)

    def breaks(self, cases):
        self.project.write("policy.py", f"BROKEN = {cases!r}")

    def commit(self):
        return commit(self.project)

    def record(self, **variables):
        return self.project.run("--repeats", 5, "--out", self.records, env=self.variables | variables)

    def compare(self, *flags, **variables):
        """With the record beside the live baseline, if there is one."""
        self.calls.write_text("")
        stored = ["--baseline", self.records] if self.records.exists() else []
        return self.project.run("--baseline-ref", "main", *stored, *flags, env=self.variables | variables)

    @property
    def baseline_calls(self):
        return [line for line in self.calls.read_text().splitlines() if str(self.project.folder) not in line]
