"""Plays an example's job against the fake GitHub, with its own permissions, checkout and inputs."""

import re
from functools import reduce

from ruamel.yaml import YAML

from tests.fakes.runner import ROOT


def load(name):
    return YAML(typ="safe").load(ROOT / name)


def play(runner, name, event, job="evals", *, run_id=None, read_only=False, **contexts):
    workflow = load(name)
    assert event.name in workflow["on"]
    contexts |= {"github": {"event": event.payload}, "inputs": event.payload.get("inputs")}
    declared = workflow["jobs"][job]["permissions"]
    runner.github.permissions = dict.fromkeys(declared, "read") if read_only else declared
    (runner.workspace / ".git/HEAD").unlink(missing_ok=True)
    for step in workflow["jobs"][job]["steps"]:
        given = {key: _expanded(value, contexts) for key, value in step.get("with", {}).items()}
        if step["uses"].startswith("actions/checkout@"):
            runner.checkout(_commit(runner.github, given.get("ref") or event.sha))
        else:
            result = runner.run(given | {"preview-timeout": 1}, event, run_id=run_id)
    return result


def _commit(github, ref):
    pull = re.fullmatch(r"refs/pull/(\d+)/head", ref)
    return github.pulls[int(pull[1])]["head"]["sha"] if pull else ref


def _expanded(value, contexts):
    if not isinstance(value, str):
        return value
    return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: str(_evaluated(match[1], contexts) or ""), value)


def _evaluated(expression, contexts):
    """As much of GitHub's expressions as the examples' inputs use."""
    if either := re.fullmatch(r"(.*?) \|\| (.*)", expression):
        return _evaluated(either[1], contexts) or _evaluated(either[2], contexts)
    if both := re.fullmatch(r"(.*?) && (.*)", expression):
        return _evaluated(both[1], contexts) and _evaluated(both[2], contexts)
    if call := re.fullmatch(r"format\('(.*)', (.*)\)", expression):
        return call[1].format(_evaluated(call[2], contexts))
    if text := re.fullmatch(r"'(.*)'", expression):
        return text[1]
    return reduce(lambda value, key: (value or {}).get(key), expression.split("."), contexts)
