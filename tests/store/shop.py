"""The projects under `released/second` and `released/first-rules`, and the services that they were run against."""

import json
import shutil
from pathlib import Path

from evalgate.store.folder import Store
from tests.fakes.agent import completion
from tests.fakes.server import Response, Server

RELEASED = Path(__file__).parent / "released"
CRITERIA = ("Is polite.", "Is rude.", "Is brief.")


class Services(Server):
    """Agents and a judge, told apart by host. They stand behind a proxy, since a target's URL is part of its digest."""

    def __init__(self):
        super().__init__(self._answer)
        self.broken_hosts = {"broken.test"}  # these agents lose order 7; otherwise every agent echoes
        self.unmet = {"Is rude."}  # the criteria to which the judge says no
        self.unanswered = set()  # the criteria on which the judge is down

    @property
    def env(self):
        return {"HTTP_PROXY": self.url, "SHOP_KEY": "the-shop-key"}

    @property
    def messages(self):
        """What the agents were sent."""
        return [_last_message(post) for post in self.posts if not _is_for_judge(post)]

    @property
    def criteria(self):
        """What the judge was asked."""
        return [_criterion(post) for post in self.posts if _is_for_judge(post)]

    def _answer(self, request):
        if request.method != "POST":
            return completion("")
        if _is_for_judge(request):
            return self._verdict(_criterion(request))
        message = _last_message(request)
        if request.headers["Host"] in self.broken_hosts and "Order 7" in message:
            return completion("Sorry")
        return completion(message)

    def _verdict(self, criterion):
        if criterion in self.unanswered:
            return Response("down", 503)
        choice = "no" if criterion in self.unmet else "yes"
        return completion("", tools=[("record_verdict", {"reason": "So it seems.", "choice": choice})])


def _is_for_judge(request):
    return request.headers["Host"] == "judge.test"


def _last_message(request):
    return request.json["messages"][-1]["content"]


def _criterion(request):
    (criterion,) = [criterion for criterion in CRITERIA if criterion.encode() in request.body]
    return criterion


class Release:
    """Today's evalgate, in a copy of the project that a release stored these folders for."""

    def __init__(self, folder, project, closing):
        shutil.copytree(folder / "project", project.folder, dirs_exist_ok=True)
        self.folder = folder
        self.project = project
        self.services = closing(Services())

    def copy(self, name):
        """Puts a stored folder in the project, and gives its path there."""
        return shutil.copytree(self.folder / name, self.project.folder / name)

    def manifest(self, name):
        return json.loads((self.folder / name / "manifest.json").read_text())

    def results(self, name):
        return stored_results(self.folder / name)

    def evalgate(self, *arguments):
        return self.project.evalgate(*arguments, env=self.services.env)


def stored_results(folder):
    """With the one field that today's rules give otherwise: a failure that `min_pass_rate` allows is excused."""
    results = json.loads((folder / "results.json").read_text())
    gate = json.loads((folder / "manifest.json").read_text())["gate"]
    if results["verdict"] == "passed" and gate["min_pass_rate"] is not None:
        for case in results["cases"]:
            if case["disposition"] == "behavior_failure":
                case["excused"] = True
    return results


def identity(manifest):
    """The digests of the suite, of each target and of each case."""
    cases = {}
    for planned in manifest["evals"]:
        cases |= planned["cases"]
    return manifest["suite_digest"], {target["name"]: target["digest"] for target in manifest["targets"]}, cases


def scores_of(folder, case, side="head"):
    """Those of a case's one attempt, as they are read back from a folder."""
    (attempt,) = Store.open(folder).evidence.attempts((case, "default"), side)
    return dict(attempt.scores)
