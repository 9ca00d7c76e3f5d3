"""A project that is set up for the fake Foundry."""

CLOUD = {"protocol": "foundry", "agent": "support:3", "execution": "cloud"}
DIRECT = {"protocol": "foundry", "agent": "support:3"}
HOSTED = {"kind": "hosted", "protocol_versions": [{"protocol": "responses"}]}
COHERENT = {"foundry": "coherence", "at_least": 4}


def questions(count):
    return [{"id": f"q{number}", "query": f"question {number}"} for number in range(count)]


class Team:
    def __init__(self, project, foundry):
        self.project = project
        self.foundry = foundry

    def write(self, *checks, rows=1, target=CLOUD, each=None, sync="inline", **config):
        """One eval, `faq`, over a dataset. `each` adds to the eval, and `config` to the file."""
        self.project.write("rows.jsonl", questions(rows) if isinstance(rows, int) else rows)
        faq = {"id": "faq", "dataset": "rows.jsonl", "assert": list(checks or [COHERENT])} | (each or {})
        self.project.config({"target": target, "foundry": {"dataset_sync": sync}, "evals": [faq]} | config)
        return self

    def run(self, *arguments, env=None):
        return self.project.run(*arguments, env=self.foundry.env | (env or {}))

    def validate(self, *arguments, env=None):
        return self.project.evalgate("validate", *arguments, env=self.foundry.env | (env or {}))

    def start(self, *arguments):
        return self.project.start("run", *arguments, env=self.foundry.env)


def last_attempts(run):
    """By case id."""
    return {attempt["case"]["id"]: attempt for attempt in run.attempts}


def only_check(run):
    (attempt,) = last_attempts(run).values()
    (check,) = attempt["checks"]
    return check
