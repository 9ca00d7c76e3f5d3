"""The one way to GitHub's REST API. PyGithub's errors become GitHubError here."""

import itertools
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import ValidationError

from evalgate.github.failures import TIMEOUT_S, GitHubError, rejected, unanswered, with_retries
from evalgate.github.payloads import Payload
from evalgate.github.workflow import Workflow
from evalgate.version import __version__

if TYPE_CHECKING:
    from github.Requester import Requester

_P = TypeVar("_P", bound=Payload)


class Api:
    """A path is relative to the repository unless it starts with `/`. `needs` is the permission that a call takes."""

    def __init__(self, workflow: Workflow, token: str | None) -> None:
        self._workflow = workflow
        self._token = token
        self._known: dict[str, tuple[Mapping[str, str], Any]] = {}  # replies that have an ETag, by request
        self.counted = 0  # the requests that GitHub held against the token's hourly limit

    @cached_property
    def _requester(self) -> "Requester":
        # Not PyGithub's objects: they fetch by the URLs in a payload, outside our retries and at any attribute.
        from github import Auth, Github

        return Github(
            base_url=self._workflow.api_url,
            auth=Auth.Token(self._token) if self._token else None,
            user_agent=f"evalgate/{__version__}",
            timeout=TIMEOUT_S,
            retry=None,  # its own would repeat a POST
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester

    def send(
        self, method: str, path: str, needs: str, body: object = None, query: Mapping[str, object] | None = None
    ) -> tuple[Mapping[str, str], Any]:
        """One try. Returns the reply's headers and JSON."""
        from github import GithubException

        url = path if path.startswith(("/", "http")) else f"/repos/{self._workflow.repository}/{path}".rstrip("/")
        key = f"{method} {url} {query}"
        known = self._known.get(key)
        self.counted += 1
        try:
            condition = {"If-None-Match": known[0]["etag"]} if known else None
            headers, reply = self._requester.requestJsonAndCheck(method, url, dict(query or {}), condition, body)
        except GithubException as error:
            message = error.data.get("message") if isinstance(error.data, dict) else None
            raise rejected(f"{method} {path}", error.status, error.headers or {}, str(message or ""), needs) from None
        except (OSError, ValueError, RuntimeError) as error:  # the network, a reply cut short, a redirect elsewhere
            raise unanswered(f"{method} {path}", error) from None
        if known and reply is None:  # 304, which is free
            self.counted -= 1
            return known
        if method == "GET" and "etag" in headers:
            self._known[key] = headers, reply
        return headers, reply

    def write(self, method: str, path: str, needs: str, body: object = None) -> None:
        with_retries(partial(self.send, method, path, needs, body))

    def get(self, path: str, needs: str) -> Any:
        return with_retries(partial(self.send, "GET", path, needs))[1]

    def field(self, path: str, name: str, needs: str) -> str:
        reply = self.get(path, needs)
        return str(reply.get(name) or "") if isinstance(reply, dict) else ""

    def one(self, shape: type[_P], path: str, needs: str, **query: object) -> _P:
        return with_retries(lambda: _parsed(shape, self.send("GET", path, needs, query=query)[1], path))

    def each(self, shape: type[_P], path: str, needs: str, under: str | None = None, **query: object) -> Iterator[_P]:
        """A list's items, page by page for as long as they are asked for. `under` is the reply's key for them."""

        def page(number: int) -> tuple[list[_P], bool]:
            headers, reply = self.send("GET", path, needs, query={**query, "per_page": 100, "page": number})
            items = reply.get(under) if under and isinstance(reply, dict) else reply
            if not isinstance(items, list):
                raise unanswered(f"GET {path}", TypeError())
            return [_parsed(shape, item, path) for item in items], 'rel="next"' in headers.get("link", "")

        for number in itertools.count(1):
            items, more = with_retries(partial(page, number))
            yield from items
            if not (items and more):
                return

    def own_login(self) -> str | None:
        """Whom the token posts as. An App's token may not read `/user`, but GraphQL tells it."""
        try:
            return self.field("/user", "login", "")
        except GitHubError as error:
            if error.transient:
                raise
        try:
            query = {"query": "{ viewer { login } }"}
            _, reply = with_retries(partial(self.send, "POST", self._requester.graphql_url, "", query))
            return f"{reply['data']['viewer']['login'].removesuffix('[bot]')}[bot]"
        except (LookupError, TypeError):
            return None
        except GitHubError as error:
            if error.transient:
                raise
            return None


def _parsed(shape: type[_P], reply: object, path: str) -> _P:
    try:
        return shape.model_validate(reply)
    except ValidationError as error:
        raise unanswered(f"GET {path}", error) from None
