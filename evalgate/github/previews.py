"""Finds where a commit is deployed. Only that commit's own deployment will do."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from evalgate.base.console import Console
from evalgate.base.errors import Inconclusive
from evalgate.github.failures import GitHubError
from evalgate.github.repository import Repository
from evalgate.github.subject import Preview, Subject
from evalgate.github.workflow import Workflow
from evalgate.net.urls import checked_url

MOST_DEPLOYMENTS = 30
_NETLIFY = re.compile(r"netlify/.+/deploy-preview", re.IGNORECASE)


def _plain(environment: str) -> str:
    return environment.casefold().replace("–", "-")  # Vercel's en dash is hard to type


def in_environment(previews: Sequence[Preview], environment: str | None) -> list[Preview]:
    """Those of this name or, failing that, those that Vercel calls `<name> – <project>`."""
    if environment is None:
        return list(previews)
    wanted = _plain(environment)
    exact = [each for each in previews if _plain(each.environment) == wanted]
    return exact or [each for each in previews if _plain(each.environment).startswith(f"{wanted} - ")]


def failure_of(preview: Preview) -> Inconclusive:
    logs = f" Its log is at {preview.log_url}" if preview.log_url else ""
    return Inconclusive(f"{_named(preview)} failed, so there is no preview to evaluate. Mend the deployment.{logs}")


def _named(preview: Preview) -> str:
    where = f" to `{preview.environment}`" if preview.environment else ""
    return f"the deployment of commit {preview.commit[:7]}{where}"


def _listed(previews: Sequence[Preview]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(each.environment for each in previews))


class Previews:
    def __init__(self, workflow: Workflow, repository: Repository, console: Console) -> None:
        self._workflow = workflow
        self._repository = repository
        self._console = console

    def wait_for(self, subject: Subject, environment: str | None, seconds: float, to_appear: float) -> str:
        """The URL of the subject's deployment. Raises Inconclusive, saying what was found instead."""
        if subject.preview and subject.preview.url:
            return _address(subject.preview)
        started, pause = time.monotonic(), 0.25
        self._console.say(f"Looking for the deployment of commit {subject.commit[:7]}.")
        while True:
            seen = self._deployed(subject.commit, environment)
            matching = in_environment(seen, environment)
            if ready := _ready([each for each in matching if _may_serve(each)]):
                return _address(ready)
            patience = seconds if matching else to_appear
            if (left := started + patience - time.monotonic()) <= 0:
                raise Inconclusive(_why_not_found(subject, environment, seen, patience))
            time.sleep(min(pause, left))
            pause = min(1.5 * pause, 15)

    def of_base_branch(self, subject: Subject, environment: str) -> Preview | None:
        """The environment's newest live deployment, if it is of a commit of the base branch."""
        for deployment in self._repository.deployments(MOST_DEPLOYMENTS, environment=environment):
            preview = Preview.of(deployment, self._repository.newest_status(deployment))
            if preview.state == "success" and preview.url and in_environment([preview], environment):
                # Else a pull request could be its own baseline, and excuse all that it broke.
                at_base = any(pull.base.sha == preview.commit for pull in subject.pulls)
                return preview if at_base or self._repository.is_on(subject.base_branch, preview.commit) else None
        return None

    def _deployed(self, commit: str, environment: str | None) -> list[Preview]:
        """The newest deployment in each environment."""
        if environment and _NETLIFY.fullmatch(environment):
            return self._on_netlify(commit)
        newest: dict[str, Preview] = {}
        for deployment in self._repository.deployments(MOST_DEPLOYMENTS, sha=commit):
            if deployment.sha == commit and deployment.environment not in newest:
                preview = Preview.of(deployment, self._repository.newest_status(deployment))
                if not self._is_this_job(preview):
                    newest[deployment.environment] = preview
        if environment is None:
            with suppress(GitHubError):  # only a guess that Netlify is used; its name as `environment` makes it binding
                return [*newest.values(), *self._on_netlify(commit)]
        return list(newest.values())

    def _is_this_job(self, preview: Preview) -> bool:
        """A job with `environment:` is a deployment itself, and would wait for its own end."""
        return preview.under_way and f"/actions/runs/{self._workflow.run_id}/" in f"{preview.log_url}/"

    def _on_netlify(self, commit: str) -> list[Preview]:
        """Netlify makes no deployments. Its status links the preview once that is live, and else the build's log."""
        found = []
        for status in self._repository.statuses(commit):
            if _NETLIFY.fullmatch(status.context):
                live = status.state == "success" and urlsplit(status.target_url or "").hostname != "app.netlify.com"
                url, log_url = (status.target_url, None) if live else (None, status.target_url)
                found.append(Preview(status.context, commit, status.state, url, log_url))
        return found


def _may_serve(preview: Preview) -> bool:
    return preview.under_way or preview.failed or (preview.state == "success" and preview.url is not None)


def _ready(candidates: Sequence[Preview]) -> Preview | None:
    if len(candidates) > 1:
        found = f"commit {candidates[0].commit[:7]} has several deployments: {_listed(candidates)}"
        raise Inconclusive(f"{found}. Name the one to evaluate with the input `environment`.")
    if candidates and candidates[0].failed:
        raise failure_of(candidates[0])
    return next((each for each in candidates if each.state == "success"), None)


def _address(preview: Preview) -> str:
    try:
        return checked_url(preview.url or "")
    except ValueError as error:
        raise Inconclusive(f"{_named(preview)} gives no address to call: {error}.") from None


def _why_not_found(subject: Subject, environment: str | None, seen: Sequence[Preview], seconds: float) -> str:
    waited = f"within {seconds:g} s"
    if preview := max(in_environment(seen, environment), key=lambda each: each.under_way, default=None):
        if preview.under_way:
            return f"{_named(preview)} did not finish {waited}: it is {preview.state}. Raise `preview-timeout`."
        if preview.state == "inactive":
            return f"{_named(preview)} is inactive, so its URL may serve another commit. Deploy this one again."
        return f"{_named(preview)} succeeded, but has no `environment_url`. Set that, or pass the input `url`."
    where = f" to `{environment}`" if environment else ""
    setting = "baseline-environment" if subject.on_base_branch else "environment"
    advice = "Check that it gets deployed, raise `preview-timeout`, or pass the input `url`"
    if seen:
        advice = f"It is deployed to {_listed(seen)}: name one with the input `{setting}`"
    return f"no deployment of commit {subject.commit[:7]}{where} appeared {waited}. {advice}."
