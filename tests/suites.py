"""Small suites for an agent that echoes what it is sent."""


def one(send="4", *checks, **settings):
    return {"id": "one", "send": send, "assert": list(checks or [{"equals": "4"}]), **settings}


def suite(agent, *evals, **settings):
    return {"target": {"url": agent.url} | settings.pop("target", {}), "evals": list(evals or [one()]), **settings}


def numbered(project, count, **settings):
    """An eval over `count` rows with the ids 0, 1, ..., each of which passes if it is echoed."""
    project.write("rows.jsonl", [{"id": number, "input": str(number)} for number in range(count)])
    return {"id": "rows", "dataset": "rows.jsonl", "assert": [{"equals": "{{ input }}"}], **settings}
