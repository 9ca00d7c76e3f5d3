"""What Foundry says went wrong, classified by status and code, and what to do about it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from evalgate.base.errors import Inconclusive
from evalgate.base.json_values import as_text
from evalgate.base.text import clip, shortened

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


@dataclass(frozen=True)
class Problem:
    said: str  # the service's own words, which may quote a conversation
    codes: tuple[str, ...] = ()
    status: int | None = None  # of the HTTP reply; 0 if none came
    retry_after_s: float | None = None

    @property
    def kind(self) -> Kind:
        if self.status is not None and self.status not in (400, 422):
            return _STATUSES.get(self.status, "outage" if self.status in (0, 408) or self.status >= 500 else "other")
        if "tool call is currently not supported" in self.said:
            return "unsupported"
        inner = ("".join(groups) for groups in _INNER_CODE.findall(self.said))
        for code in (*self.codes, *inner):
            if kind := _CODES.get(code.replace("_", "").lower()):
                return kind
        status = _INNER_STATUS.search(self.said)
        return _STATUSES.get(int(status[1]), "other") if status else "other"

    @property
    def advice(self) -> str | None:
        return _ADVICE.get(self.kind)

    def quoted(self, *, private: bool) -> str:
        """One line, for a note or a stop."""
        labels = ", ".join([*([f"HTTP {self.status}"] if self.status else []), *(clip(c, 60) for c in self.codes)])
        said = "" if private and self.status != 0 else shortened(self.said)
        return f"{said} ({labels})" if said and labels else said or labels

    def blames(self, agent: str) -> bool:
        """Whether what was not found is this agent, and not a deployment or a dataset."""
        named = re.search(rf"(?<![\w-]){re.escape(agent)}(?![\w-])", self.said)
        return self.kind == "not_found" and bool(named and re.search(r"\bagents?\b", self.said, re.IGNORECASE))


def problem_in(error: Any, status: int | None = None, retry_after_s: float | None = None) -> Problem | None:
    """None for what a healthy run holds: null, or an object whose fields are all null."""
    if isinstance(error, dict) and isinstance(error.get("error"), dict | str):
        error = error["error"]
    if not isinstance(error, dict):
        return Problem(as_text(error), (), status, retry_after_s) if error else None
    if not any(error.values()):
        return None
    details = error.get("details")
    parts = [error, *(each for each in details if isinstance(each, dict))] if isinstance(details, list) else [error]
    codes = tuple(dict.fromkeys(as_text(part["code"]) for part in parts if part.get("code")))
    messages = [": ".join(as_text(part[key]) for key in ("target", "message") if part.get(key)) for part in parts]
    return Problem(" ".join(filter(None, messages)) or ("" if codes else as_text(error)), codes, status, retry_after_s)


def problem_of(item: Mapping[str, Any]) -> Problem | None:
    """Of a row, or of one evaluator's result on it."""
    sample = item.get("sample")
    return problem_in(sample.get("error") if isinstance(sample, dict) else None) or problem_in(item.get("error"))


class ServiceError(Inconclusive):
    """Two lines: what went wrong, and what to do."""

    def __init__(self, what: str, problem: Problem, *, private: bool, advice: str | None = None) -> None:
        advice = advice or problem.advice or "Correct what Foundry names, and run again"
        said = problem.quoted(private=private).replace("`", "'")
        super().__init__(f"{what}.{f' Cause: `{said}`.' if said else ''}\n{advice}")
        self.problem = problem


def agent_not_found(agent: object, problem: Problem, *, private: bool) -> ServiceError:
    advice = "Check `agent` against the project's Agents page, and that `foundry.endpoint` names that project"
    what = f"agent `{agent}` was not found in the Foundry project"
    return ServiceError(what, problem, private=private, advice=advice)
