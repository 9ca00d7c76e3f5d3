"""Finds where a commit is deployed. Only that commit's own deployment will do."""

import time
from collections import Counter
from collections.abc import Sequence

from evalgate.base.console import Console
from evalgate.base.errors import Inconclusive
from evalgate.github.hosts import previews_in, railway, vercel
from evalgate.github.hosts.marks import MOST_DEPLOYMENTS, Marks
from evalgate.github.hosts.names import in_environment
from evalgate.github.repository import Repository
from evalgate.github.subject import Preview, Subject
from evalgate.github.workflow import Workflow
from evalgate.net.urls import checked_url

GRACE_S = 20  # for which a conclusion must stand, if it rests on there being nothing else
LONGEST_PAUSE_S = 15
# Of the token's thousand an hour, which the whole repository shares. The second half is spread over the wait.
REQUESTS = 24
_OTHER_WAYS = "If nothing deploys it, pass the input `url`, or leave that out and start the app with `server:`"


class Previews:
    def __init__(self, workflow: Workflow, repository: Repository, console: Console) -> None:
        self._workflow = workflow
        self._repository = repository
        self._console = console
        self.notes: list[str] = []  # for the reviewer

    def wait_for(self, subject: Subject, environment: str | None, seconds: float, to_appear: float) -> str:
        """The URL of the subject's deployment. Raises Inconclusive, saying what was found instead."""
        marks, reported = Marks(self._repository, self._workflow, subject, environment), subject.preview
        if reported and reported.url and not railway.is_dashboard(reported.url):
            # Each project's event would set the one status, and the last would win.
            projects = in_environment(vercel.with_projects(marks, [reported]), environment) if environment else []
            return _address(projects if projects[1:] else [reported], subject)
        self._console.say(f"Looking for the deployment of commit {subject.commit[:7]}.")
        return _address(self._polled(marks, seconds, to_appear), subject)

    def _polled(self, marks: Marks, seconds: float, to_appear: float) -> Sequence[Preview]:
        started, pause, spent = time.monotonic(), 0.25, 0
        standing: tuple[Sequence[Preview], float] = ((), started)  # the last conclusion, and since when
        while True:
            before = self._repository.requests_counted
            seen = previews_in(marks)
            matching, now = in_environment(seen, marks.wanted), time.monotonic()
            if not matching and not spent:
                self._console.say(f"There is none yet, so this waits up to {to_appear:g} s. {_OTHER_WAYS}.")
            patience = seconds if matching else to_appear
            left, concluded = started + patience - now, _conclusion(matching)
            standing = standing if concluded == standing[0] else (concluded, now)
            is_sure = not all(each.tentative for each in concluded)
            if concluded and (is_sure or left <= 0 or now - standing[1] >= GRACE_S):
                self._note_passed_over(concluded, matching)
                return concluded
            if left <= 0:
                raise Inconclusive(_why_not_found(marks, seen, patience))
            spent += (cost := self._repository.requests_counted - before)
            thrift = min(60, left * cost / max(1, REQUESTS - spent)) if 2 * spent > REQUESTS else 0
            time.sleep(min(max(pause, thrift), left))
            pause = min(1.5 * pause, LONGEST_PAUSE_S)
            marks.forget()

    def _note_passed_over(self, concluded: Sequence[Preview], matching: Sequence[Preview]) -> None:
        others = [
            each for each in matching if each not in concluded and (each.failed or each.under_way or each.why_not)
        ]
        if others and len(concluded) == 1 and concluded[0].live:
            found = f"`{concluded[0].environment}` was tested, and not {_listed(others)}, which gave no preview"
            self.notes.append(f"{found}. If the agent is deployed there, name it with the input `environment`.")

    def of_base_branch(self, subject: Subject, environment: str) -> Preview | None:
        """The environment's newest live deployment, if it is of a commit of the base branch."""
        for deployment in self._repository.deployments(MOST_DEPLOYMENTS, environment=environment):
            preview = Preview.of(deployment, self._repository.newest_status(deployment))
            if preview.live and in_environment([preview], environment):
                # Else a pull request could be its own baseline, and excuse all that it broke.
                at_base = any(pull.base.sha == preview.commit for pull in subject.pulls)
                on_base = at_base or self._repository.is_on(subject.base_branch, preview.commit)
                if on_base and railway.is_dashboard(preview.url):
                    return self._of_base_commit(preview.commit, subject, environment)
                return preview if on_base else None
        # Not the name of an environment of GitHub's, such as `Render`.
        return self._of_base_commit(subject.pulls[0].base.sha, subject, environment) if subject.pulls else None

    def _of_base_commit(self, commit: str, subject: Subject, environment: str) -> Preview | None:
        marks = Marks(
            self._repository, self._workflow, Subject(commit, subject.base_branch, on_base_branch=True), environment
        )
        found = _conclusion(in_environment(previews_in(marks), environment))
        return found[0] if len(found) == 1 and found[0].live and not found[0].why_not else None


def _conclusion(matching: Sequence[Preview]) -> Sequence[Preview]:
    """The preview that settles it, live or not; several, if it is ambiguous; none, if there is more to wait for."""
    candidates = [each for each in matching if not each.mere_job]
    firm = [each for each in candidates if not each.tentative]
    hosts = {each.host for each in firm or candidates} - {""}
    rivals = [each for each in candidates if not each.tentative or each.host in hosts]
    # Of several hosts that may be of no concern, only one may ever deploy.
    if len(rivals) > 1 and (firm or len(hosts) == 1):
        return rivals
    if firm and firm[0].failed:
        return firm
    if any(each.under_way for each in (candidates if firm else matching)):
        return ()
    live = [each for each in candidates if each.live and not each.why_not]
    return firm or live or [each for each in (*candidates, *matching) if each.failed or each.why_not][:1]


def require_alive(preview: Preview) -> None:
    logs = f" Its log is at {preview.log_url}" if preview.log_url else ""
    if preview.why_not:
        raise Inconclusive(f"{preview.named} {preview.why_not}.{logs}")
    if preview.failed:
        raise Inconclusive(f"{preview.named} failed, so there is no preview to evaluate. Mend the deployment.{logs}")


def _setting(subject: Subject) -> str:
    return "baseline-environment" if subject.on_base_branch else "environment"


def _address(concluded: Sequence[Preview], subject: Subject) -> str:
    preview = concluded[0]
    if concluded[1:]:
        found = f"commit {preview.commit[:7]} has several deployments: {_listed(concluded)}"
        raise Inconclusive(f"{found}. Name the one to evaluate with the input `{_setting(subject)}`.")
    require_alive(preview)
    try:
        return checked_url(preview.url or "")
    except ValueError as error:
        raise Inconclusive(f"{preview.named} gives no address to call: {error}.") from None


def _listed(previews: Sequence[Preview]) -> str:
    uses = Counter(each.environment for each in previews)
    names = (
        each.other_names[0] if uses[each.environment] > 1 and each.other_names else each.environment
        for each in previews
    )
    return ", ".join(f"`{name}`" for name in sorted(names))


def _why_not_found(marks: Marks, seen: Sequence[Preview], seconds: float) -> str:
    subject, environment, waited = marks.subject, marks.wanted, f"within {seconds:g} s"
    matching = [each for each in in_environment(seen, environment) if each.under_way or not each.mere_job]
    if preview := max(matching, key=lambda each: each.under_way, default=None):
        if preview.under_way:
            return f"{preview.named} did not finish {waited}: it is {preview.state}. Raise `preview-timeout`."
        return f"{preview.named} succeeded, but has no `environment_url`. Set that, or pass the input `url`."
    where = f" to `{environment}`" if environment else ""
    advice = f"{_OTHER_WAYS}; if it is slow, raise `preview-timeout`"
    if seen and not environment:
        advice = f"The jobs that use {_listed(seen)} gave no URL: set `url` under the deploying job's `environment:`"
    elif seen:
        advice = f"It is deployed to {_listed(seen)}: name one with the input `{_setting(subject)}`"
    elif "checks: read" in marks.missing:
        advice += ". For Cloudflare Pages, add `checks: read` to the job's `permissions:`"
    return f"no deployment of commit {subject.commit[:7]}{where} appeared {waited}. {advice}."
