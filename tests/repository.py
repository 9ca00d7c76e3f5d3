"""A project under git, whose function imports a module and whose model has a prompt file."""

import subprocess
import sys

from tests.project import BASE_ENVIRONMENT

FUNCTION = {"protocol": "python", "function": "app.py:answer", "interpreter": sys.executable}
EVALS = [
    {"id": "refunds", "send": "refunds", "assert": [{"contains": "30 days"}]},
    {"id": "shipping", "send": "shipping", "assert": [{"contains": "free"}]},  # it never passed
    {"id": "hours", "send": "hours", "assert": [{"contains": "nine"}]},
]
POLICY = "From nine. Refunds within 30 days."


def git(project, *words):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words]
    return subprocess.check_output(command, cwd=project.folder, env=BASE_ENVIRONMENT, text=True).strip()


def commit(project):
    git(project, "init", "-q", "-b", "main")
    git(project, "add", "-A")
    git(project, "commit", "-q", "--allow-empty", "-m", "a change")
    return git(project, "rev-parse", "HEAD")


def write_shop(project, target=FUNCTION, policy=POLICY, **settings):
    project.write("app.py", "from policy import TEXT\nanswer = lambda message: TEXT")
    project.write("policy.py", f"TEXT = {policy!r}")
    project.write("prompt.md", policy)
    project.write(".gitignore", "evalgate-results\n__pycache__")
    project.config({"target": target, "gate": {"mode": "regression"}, "retries": 0, "evals": EVALS} | settings)


def changes(run):
    return {case["id"]: case["change"] for case in run.results["cases"]}
