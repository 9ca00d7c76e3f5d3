"""Finds where a commit is deployed. Only that commit's own deployment will do."""

import time
from collections import Counter
from collections.abc import Sequence

from evalgate.base.console import Console
from evalgate.base.errors import Inconclusive, Problem
from evalgate.base.text import listed
from evalgate.github.hosts import previews_in, railway, vercel
from evalgate.github.hosts.reports import MOST_DEPLOYMENTS, HostReports, in_environment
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

    def wait_for(self, subject: Subject, environment: str | None, seconds: float, seconds_to_appear: float) -> str:
        """The URL of the subject's deployment. Raises Inconclusive, saying what was found instead."""
        reports = HostReports(self._repository, self._workflow, subject, environment)
        reported = subject.preview
        if not reported or not reported.url or railway.is_dashboard(reported.url):
            self._console.say(f"Looking for the deployment of commit {subject.commit[:7]}.")
            return _url_of(self._poll(reports, seconds, seconds_to_appear), subject)

        if environment:
            projects = in_environment(vercel.with_projects(reports, [reported]), environment)
            if len(projects) > 1:  # each project's event would set the one status, and the last would win
                raise _ambiguous(projects, subject)
        return _url_of([reported], subject)

    def _poll(self, reports: HostReports, seconds: float, seconds_to_appear: float) -> list[Preview]:
        """Returns the first conclusion that is certain, or that has stood for long enough."""
        started = time.monotonic()
        pause_s = 0.25
        requests_spent = 0
        conclusion: list[Preview] = []
        concluded_at = started
        while True:
            requests_before = self._repository.requests_counted
            seen = previews_in(reports)
            matching = in_environment(seen, reports.wanted)
            now = time.monotonic()
            if not matching and not requests_spent:
                self._console.say(f"There is none yet, so this waits up to {seconds_to_appear:g} s. {_OTHER_WAYS}.")
            limit_s = seconds if matching else seconds_to_appear
            left_s = started + limit_s - now

            latest = _conclude(matching)
            if latest != conclusion:
                conclusion = latest
                concluded_at = now
            is_certain = any(not preview.tentative for preview in conclusion)
            if conclusion and (is_certain or left_s <= 0 or now - concluded_at >= GRACE_S):
                self._note_passed_over(conclusion, matching)
                return conclusion
            if left_s <= 0:
                raise _not_found(reports, seen, limit_s)

            poll_cost = self._repository.requests_counted - requests_before
            requests_spent += poll_cost
            wait_s = max(pause_s, _rationed_pause_s(requests_spent, poll_cost, left_s))
            time.sleep(min(wait_s, left_s))
            pause_s = min(1.5 * pause_s, LONGEST_PAUSE_S)
            reports.clear_cache()

    def _note_passed_over(self, conclusion: Sequence[Preview], matching: Sequence[Preview]) -> None:
        chosen = conclusion[0]
        if len(conclusion) > 1 or not chosen.live:
            return
        others = [preview for preview in matching if preview != chosen]
        passed_over = [preview for preview in others if preview.failed or preview.under_way or preview.why_not]
        if passed_over:
            self.notes.append(
                f"`{chosen.environment}` was tested, and not {_names_of(passed_over)}, which gave no preview. "
                "If the agent is deployed there, name it with the input `environment`."
            )

    def of_base_branch(self, subject: Subject, environment: str) -> Preview | None:
        """The environment's newest live deployment, if it is of a commit of the base branch."""
        for deployment in self._repository.deployments(MOST_DEPLOYMENTS, environment=environment):
            preview = Preview.of(deployment, self._repository.newest_status(deployment))
            if not preview.live or not in_environment([preview], environment):
                continue
            if not self._is_on_base_branch(preview.commit, subject):
                return None  # a pull request could be its own baseline, and excuse all that it broke
            if railway.is_dashboard(preview.url):
                return self._of_base_commit(preview.commit, subject, environment)
            return preview

        # The name may not be that of an environment of GitHub's, as with `Render`.
        if subject.pulls:
            return self._of_base_commit(subject.pulls[0].base.sha, subject, environment)
        return None

    def _is_on_base_branch(self, commit: str, subject: Subject) -> bool:
        if any(pull.base.sha == commit for pull in subject.pulls):
            return True
        return self._repository.is_on(subject.base_branch, commit)

    def _of_base_commit(self, commit: str, subject: Subject, environment: str) -> Preview | None:
        base = Subject(commit, subject.base_branch, on_base_branch=True)
        reports = HostReports(self._repository, self._workflow, base, environment)
        conclusion = _conclude(in_environment(previews_in(reports), environment))
        if len(conclusion) == 1 and conclusion[0].live and not conclusion[0].why_not:
            return conclusion[0]
        return None


def _rationed_pause_s(requests_spent: int, poll_cost: int, left_s: float) -> float:
    """Once half of the requests are spent, the pause that makes the rest last until the wait ends."""
    if 2 * requests_spent <= REQUESTS:
        return 0
    requests_left = max(1, REQUESTS - requests_spent)
    return min(60, left_s * poll_cost / requests_left)


def _conclude(matching: Sequence[Preview]) -> list[Preview]:
    """The preview that settles it, live or not; several, if it is ambiguous; none, if there is more to wait for."""
    candidates = [preview for preview in matching if not preview.mere_job]
    firm = [preview for preview in candidates if not preview.tentative]
    hosts = {preview.host for preview in firm or candidates if preview.host}
    rivals = [preview for preview in candidates if not preview.tentative or preview.host in hosts]
    # Of several hosts that may be of no concern, only one may ever deploy.
    if len(rivals) > 1 and (firm or len(hosts) == 1):
        return rivals

    if firm:
        if not firm[0].failed and any(preview.under_way for preview in candidates):
            return []
        return firm

    if any(preview.under_way for preview in matching):
        return []
    live = [preview for preview in candidates if preview.live and not preview.why_not]
    if live:
        return live
    for preview in (*candidates, *matching):
        if preview.failed or preview.why_not:
            return [preview]
    return []


def require_alive(preview: Preview) -> None:
    """Raises Inconclusive if the deployment failed, or will never be live."""
    if preview.why_not:
        problem = preview.why_not
    elif preview.failed:
        problem = Problem("failed, so there is no preview to evaluate", "Mend the deployment")
    else:
        return
    advice = f"{problem.advice}."
    if preview.log_url:
        advice += f" Its log is at {preview.log_url}"
    raise Inconclusive(f"{preview.description} {problem.cause}", advice)


def _url_of(conclusion: Sequence[Preview], subject: Subject) -> str:
    if len(conclusion) > 1:
        raise _ambiguous(conclusion, subject)
    preview = conclusion[0]
    require_alive(preview)
    try:
        return checked_url(preview.url or "")
    except ValueError as error:
        raise Inconclusive(f"{preview.description} gives no address to call: {error}") from None


def _ambiguous(previews: Sequence[Preview], subject: Subject) -> Inconclusive:
    cause = f"commit {previews[0].commit[:7]} has several deployments: {_names_of(previews)}"
    return Inconclusive(cause, f"Name the one to evaluate with the input `{_environment_input(subject)}`.")


def _not_found(reports: HostReports, seen: Sequence[Preview], seconds: float) -> Inconclusive:
    environment = reports.wanted
    waited = f"within {seconds:g} s"
    matching = in_environment(seen, environment)
    for preview in matching:
        if preview.under_way:
            cause = f"{preview.description} did not finish {waited}: it is {preview.state}"
            return Inconclusive(cause, "Raise `preview-timeout`.")
    for preview in matching:
        if not preview.mere_job:
            cause = f"{preview.description} succeeded, but has no `environment_url`"
            return Inconclusive(cause, "Set that, or pass the input `url`.")

    if seen and environment:
        advice = (
            f"It is deployed to {_names_of(seen)}: name one with the input `{_environment_input(reports.subject)}`."
        )
    elif seen:
        advice = f"The jobs that use {_names_of(seen)} gave no URL: set `url` under the deploying job's `environment:`."
    else:
        advice = f"{_OTHER_WAYS}; if it is slow, raise `preview-timeout`."
        if "checks: read" in reports.missing_permissions:
            advice += " For Cloudflare Pages, add `checks: read` to the job's `permissions:`."
    where = f" to `{environment}`" if environment else ""
    return Inconclusive(f"no deployment of commit {reports.commit[:7]}{where} appeared {waited}", advice)


def _environment_input(subject: Subject) -> str:
    """The input that names the subject's environment."""
    if subject.on_base_branch:
        return "baseline-environment"
    return "environment"


def _names_of(previews: Sequence[Preview]) -> str:
    """Previews that share an environment are told apart by another of their names."""
    uses = Counter(preview.environment for preview in previews)
    names = []
    for preview in previews:
        if uses[preview.environment] > 1 and preview.other_names:
            names.append(preview.other_names[0])
        else:
            names.append(preview.environment)
    return listed(sorted(names))
