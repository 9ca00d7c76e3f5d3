"""What Foundry says went wrong, classified by status and code, and what to do about it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from evalgate.base.errors import Inconclusive
from evalgate.base.frozen import frozen
from evalgate.base.json_values import as_text
from evalgate.base.retries import Retryable
from evalgate.base.text import clip, joined, shortened

Kind = Literal["role", "quota", "not_found", "conflict", "outage", "unsupported", "other"]

ROLE_ADVICE = (
    "Give this identity the roles Foundry User (Azure AI User) and Cognitive Services OpenAI User on the Foundry "
    "account, and the project's managed identity the latter; a new role can take 10 minutes"
)
QUOTA_ADVICE = "Raise the deployment's quota in the Foundry portal, or run fewer evals at once"
_ADVICE: Mapping[Kind, str] = {
    "role": ROLE_ADVICE,
    "quota": QUOTA_ADVICE,
    "not_found": "Check `foundry.endpoint`, and the names of the deployments and evaluators",
    "unsupported": "This evaluator cannot grade calls of that tool. Use another where the agent has it",
    "outage": "Check `foundry.endpoint` and Azure's status; `--resume` takes the run up again",
}
_STATUSES: Mapping[int, Kind] = {401: "role", 403: "role", 404: "not_found", 409: "conflict", 429: "quota"}
_CODES: Mapping[str, Kind] = {
    **dict.fromkeys(("permissiondenied", "authorizationfailed", "authenticationerror"), "role"),
    **dict.fromkeys(("unauthorized", "forbidden", "permissiondeniederror"), "role"),
    **dict.fromkeys(("insufficientquota", "quotaexceeded", "ratelimitexceeded", "ratelimitreached"), "quota"),
    **dict.fromkeys(("ratelimiterror", "toomanyrequests"), "quota"),
    **dict.fromkeys(("resourcenotfound", "notfound", "agentnotfound", "deploymentnotfound"), "not_found"),
}
# An error that wraps another keeps the inner status and code only in its message.
_INNER_STATUS = re.compile(r"\b(?:Error code|status code|status|HTTP):? ([45][0-9]{2})\b")
_INNER_CODE = re.compile(r"""(?i:\bcode)\\?["']?: *\\?["']?(\w+)|\((\w+)\)|\b([A-Z][a-z]+(?:[A-Z][a-z]+)+)\b""")


@frozen
class ServiceFailure:
    """What Foundry reports of a failed call, run, row or evaluator."""

    message: str  # the service's own words, which may quote a conversation
    codes: tuple[str, ...] = ()
    status: int | None = None  # of the HTTP reply; 0 if none came
    retry_after_s: float | None = None

    @property
    def kind(self) -> Kind:
        if self.status is None or self.status in (400, 422):
            return self._kind_in_body()
        if self.status in (0, 408) or self.status >= 500:
            return "outage"
        return _STATUSES.get(self.status, "other")

    def _kind_in_body(self) -> Kind:
        if "tool call is currently not supported" in self.message:
            return "unsupported"
        inner_codes = ["".join(groups) for groups in _INNER_CODE.findall(self.message)]
        for code in (*self.codes, *inner_codes):
            if kind := _CODES.get(code.replace("_", "").lower()):
                return kind
        if inner_status := _INNER_STATUS.search(self.message):
            return _STATUSES.get(int(inner_status[1]), "other")
        return "other"

    @property
    def advice(self) -> str | None:
        return _ADVICE.get(self.kind)

    def quoted(self, *, private: bool) -> str:
        """One line, for a note or a stop."""
        labels = [clip(code, 60) for code in self.codes]
        if self.status:
            labels.insert(0, f"HTTP {self.status}")
        label = ", ".join(labels)
        if private and self.status != 0:  # where no reply came, the words are ours
            return label
        message = shortened(self.message)
        if message and label:
            return f"{message} ({label})"
        return message or label

    def blames(self, agent: str) -> bool:
        """Whether what was not found is this agent, and not a deployment or a dataset."""
        has_name = re.search(rf"(?<![\w-]){re.escape(agent)}(?![\w-])", self.message) is not None
        speaks_of_agents = re.search(r"\bagents?\b", self.message, re.IGNORECASE) is not None
        return self.kind == "not_found" and has_name and speaks_of_agents


def failure_in(error: Any, status: int | None = None, retry_after_s: float | None = None) -> ServiceFailure | None:
    """Reads one of Foundry's `error` values. A healthy run's is null, or has only null fields, and gives None."""
    if isinstance(error, dict) and isinstance(error.get("error"), dict | str):
        error = error["error"]
    if not error:
        return None
    if not isinstance(error, dict):
        return ServiceFailure(as_text(error), (), status, retry_after_s)
    if not any(error.values()):
        return None

    parts = [error]
    if isinstance(error.get("details"), list):
        parts += [detail for detail in error["details"] if isinstance(detail, dict)]
    codes = [as_text(part["code"]) for part in parts if part.get("code")]
    message = joined(" ", *[_message_of(part) for part in parts])
    if not message and not codes:
        message = as_text(error)
    return ServiceFailure(message, tuple(dict.fromkeys(codes)), status, retry_after_s)


def _message_of(part: Mapping[str, Any]) -> str:
    return ": ".join(as_text(part[key]) for key in ("target", "message") if part.get(key))


def failure_of(item: Mapping[str, Any]) -> ServiceFailure | None:
    """The failure of a row, or of one evaluator's result on it."""
    sample = item.get("sample")
    if isinstance(sample, dict):
        return failure_in(sample.get("error")) or failure_in(item.get("error"))
    return failure_in(item.get("error"))


class FoundryError(Inconclusive):
    """Printed as two lines: what went wrong, and what to do."""

    def __init__(self, cause: str, advice: str, *, detail: str | None = None) -> None:
        super().__init__(cause, advice, detail=detail)

    @property
    def messages(self) -> list[str]:
        [problem] = self.problems
        return [f"{replace(problem, advice=None)}.\n{problem.advice}"]


class ServiceError(FoundryError, Retryable):
    """A call or a run that failed. Its detail quotes Foundry, as far as a private run allows."""

    def __init__(self, cause: str, failure: ServiceFailure, *, private: bool, advice: str | None = None) -> None:
        quote = failure.quoted(private=private).replace("`", "'")
        detail = f"Cause: `{quote}`" if quote else None
        super().__init__(cause, advice or failure.advice or "Correct what Foundry names, and run again", detail=detail)
        self.failure = failure
        self.retry_after_s = failure.retry_after_s


def agent_not_found(agent: object, failure: ServiceFailure, *, private: bool) -> ServiceError:
    cause = f"agent `{agent}` was not found in the Foundry project"
    advice = "Check `agent` against the project's Agents page, and that `foundry.endpoint` names that project"
    return ServiceError(cause, failure, private=private, advice=advice)
