"""A stateful GitHub on loopback, with the real one's limits and permissions.

It starts with the branch `main` at BASE, and pull request 7 from `feature` at HEAD, whose merge commit is MERGE.
"""

import hashlib
import itertools
import json
import re
import threading
from contextlib import ExitStack
from urllib.parse import unquote, urlencode

from tests.fakes.github_artifacts import SERVICE, ArtifactService, timestamp, unsigned_jwt
from tests.fakes.server import Response, Server


def sha(name):
    return hashlib.sha1(name.encode()).hexdigest()


BASE, HEAD, MERGE = map(sha, ("base", "head", "merge"))
TOKEN = "ghs_the0workflow0token"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
REPOSITORY = {"id": 1, "full_name": "acme/shop", "owner": {"login": "acme"}, "default_branch": "main"}
FORK = {"id": 2, "full_name": "outsider/shop", "owner": {"login": "outsider"}, "default_branch": "main"}
EVERY_PERMISSION = {
    "actions": "read",
    "checks": "read",
    "contents": "read",
    "deployments": "read",
    "id-token": "write",
    "pull-requests": "write",
    "statuses": "write",
}
READ_ONLY = {name: "read" for name in EVERY_PERMISSION if name != "id-token"}

_ROUTES = [
    ("GET", r"pulls", "pull-requests", "_list_pulls"),
    ("GET", r"pulls/(\d+)", "pull-requests", "_get_pull"),
    ("GET", r"pulls/(\d+)/files", "pull-requests", "_list_files"),
    ("GET", r"issues/(\d+)/comments", "pull-requests", "_list_comments"),
    ("POST", r"issues/(\d+)/comments", "pull-requests", "_create_comment"),
    ("PATCH", r"issues/comments/(\d+)", "pull-requests", "_edit_comment"),
    ("DELETE", r"issues/comments/(\d+)", "pull-requests", "_delete_comment"),
    ("POST", r"statuses/(\w+)", "statuses", "_create_status"),
    ("GET", r"commits/(\w+)/status", "statuses", "_combined_status"),
    ("GET", r"commits/(\w+)/check-runs", "checks", "_list_check_runs"),
    ("GET", r"commits/(\w+)/pulls", "pull-requests", "_pulls_of_commit"),
    ("GET", r"commits/(\w+)/branches-where-head", "contents", "_branches_at"),
    ("GET", r"commits/([^/]+)", "contents", "_get_commit"),
    ("GET", r"tarball/(\w+)", "contents", "_tarball"),
    ("GET", r"commits", "contents", "_list_commits"),
    ("GET", r"compare/(.+)\.\.\.(.+)", "contents", "_compare"),
    ("GET", r"collaborators/([^/]+)/permission", None, "_permission"),
    ("GET", r"deployments", "deployments", "_list_deployments"),
    ("GET", r"deployments/(\d+)/statuses", "deployments", "_deployment_statuses"),
    ("GET", r"actions/artifacts", "actions", "_list_artifacts"),
    ("GET", r"actions/runs/(\d+)/artifacts", "actions", "_list_artifacts"),
    ("GET", r"actions/runs/(\d+)", "actions", "_get_run"),
    ("GET", r"actions/artifacts/(\d+)/zip", "actions", "_download"),
    ("GET", r"", None, "_get_repository"),
]


def refusal(status, message, **headers):
    return Response({"message": message}, status, {name.replace("_", "-"): value for name, value in headers.items()})


def _not_found():
    return refusal(404, "Not Found")


class GitHub:
    """Use it in a `with`. To spoil its day, set `trouble(request, answer)`; `answer()` makes the call take effect."""

    def __init__(self):
        self.repository = dict(REPOSITORY)
        self.permissions = dict(EVERY_PERMISSION)
        self.user = BOT  # whom the token posts as
        self.collaborators = {"maintainer": "write"}
        self.parents = {BASE: [], HEAD: [BASE], MERGE: [BASE, HEAD]}
        self.branches = {"main": BASE}
        self.pulls = {}
        self.changed_files = []  # of any pull request
        self.trees = {}  # by commit, its files as a tar.gz
        self.comments, self.statuses, self.deployments, self.id_tokens, self.requests = [], [], [], [], []
        self.check_runs, self.runs = [], {}
        self.counted = 0  # against the hourly limit
        self.service = ArtifactService()
        self.trouble = lambda request, answer: answer()
        self._ids = itertools.count(1000)
        self._lock = threading.RLock()
        self.open_pull(7, HEAD, merge=MERGE)

    def __enter__(self):
        self._servers = ExitStack()
        self.url, self.results_url, self.service.blob_url = (
            self._servers.enter_context(Server(self._troubled(answer))).url
            for answer in (self._answer_if_changed, self._answer_results, self.service.answer_blob)
        )
        self.api_url = f"{self.url}/api/v3"
        return self

    def __exit__(self, *_):
        self._servers.close()

    # What a test arranges

    def commit(self, name, branch="main"):
        self.parents[sha(name)] = [self.branches.get(branch, self.branches["main"])]
        self.branches[branch] = sha(name)
        return sha(name)

    def open_pull(self, number, head, *, branch="feature", base="main", repository=None, merge=None):
        """Also moves an open one to a new head."""
        repository = repository or self.repository
        self.parents.setdefault(head, [self.branches[base]])
        if repository["id"] == self.repository["id"]:
            self.branches[branch] = head
        self.pulls[number] = {
            "number": number,
            "state": "open",
            "merge_commit_sha": merge,
            "head": {"sha": head, "ref": branch, "repo": repository},
            "base": {"sha": self.branches[base], "ref": base, "repo": self.repository},
        }
        return self.pulls[number]

    def add_comment(self, body, user, number=7):
        self.comments.append({"id": next(self._ids), "number": number, "body": body, "user": user})
        return self.comments[-1]

    def add_status(self, commit, context, state, target_url=None, description=None):
        status = {"context": context, "state": state, "target_url": target_url, "description": description}
        self.statuses.append({"id": next(self._ids), "sha": commit, "created_at": timestamp(), **status})
        return self.statuses[-1]

    def add_check_run(self, commit, name, app, conclusion=None, summary=None):
        """Also updates one of this name."""
        self.check_runs[:] = [each for each in self.check_runs if (each["head_sha"], each["name"]) != (commit, name)]
        state = {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}
        named = {"id": next(self._ids), "head_sha": commit, "name": name, "app": app}
        self.check_runs.append(named | state | {"output": {"summary": summary}})

    def deploy(self, commit, url, state="success", environment="Preview", **fields):
        deployment = {"id": next(self._ids), "sha": commit, "ref": commit, "environment": environment, "statuses": []}
        deployment |= fields
        self.deployments.append(deployment)
        if state:
            self.update_deployment(deployment, state, url)
        return deployment

    def update_deployment(self, deployment, state, url="", log_url="https://logs.invalid/build", **fields):
        status = {"state": state, "environment_url": url, "log_url": log_url, "target_url": log_url, **fields}
        deployment["statuses"].append({"id": next(self._ids), **status})

    def add_run(self, event, head_sha, head_branch, *, head_repository=None, run_id=None, attempt=1):
        run_id = run_id or next(self._ids)
        self.runs[run_id] = {
            "id": run_id,
            "run_attempt": attempt,
            "run_started_at": timestamp(),
            "event": event,
            "conclusion": "success",
            "head_sha": head_sha,
            "head_branch": head_branch,
            "actor": {"login": "maintainer", "type": "User"},
            "repository": self.repository,
            "head_repository": head_repository or self.repository,
        }
        return self.runs[run_id]

    # What a test looks at

    def states(self, commit=HEAD, context="evalgate"):
        return [each["state"] for each in self.statuses if (each["sha"], each["context"]) == (commit, context)]

    @property
    def comment(self):
        """The text of the only comment."""
        [only] = self.comments
        return only["body"]

    @property
    def artifacts(self):
        return [each for each in self.service.all if each.finalized]

    # The servers

    def _troubled(self, answer):
        def locked(request):
            with self._lock:
                return answer(request)

        def serve(request):
            self.requests.append(request)
            return self.trouble(request, lambda: locked(request))

        return serve

    def _answer_results(self, request):
        if request.path.startswith(SERVICE):
            return self.service.answer(request)
        if request.path != "/oidc" or not self.service.job_of(request) or "id-token" not in self.permissions:
            return refusal(401, "Unauthorized")
        self.id_tokens.append(unsigned_jwt({"aud": request.query.get("audience"), "jti": next(self._ids)}))
        return Response({"value": self.id_tokens[-1]})

    def _answer_if_changed(self, request):
        response = self._answer(request)
        if request.method == "GET" and response.status == 200:
            response.headers["ETag"] = f'W/"{sha(json.dumps(response.body))}"'
            if request.headers["If-None-Match"] == response.headers["ETag"]:
                return Response(status=304, headers={"ETag": response.headers["ETag"]})
        self.counted += 1
        return response

    def _answer(self, request):
        name = self.repository["full_name"]
        if link := re.fullmatch(rf"/{name}/actions/runs/(\d+)/artifacts/(\d+)", request.path):
            return self._open_link(*map(int, link.groups()))
        if request.headers.get("Authorization") not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
            return refusal(401, "Bad credentials")
        forbidden = refusal(403, "Resource not accessible by integration")
        if request.path == "/api/v3/user":
            return forbidden if self.user["type"] == "Bot" else Response(self.user)
        if request.path == "/api/graphql":
            return Response({"data": {"viewer": {"login": self.user["login"]}}})
        for method, pattern, scope, handler in _ROUTES:
            match = re.fullmatch(rf"/api/v3/repos/{name}/?{pattern}", request.path)
            if match and method == request.method:
                if scope and self.permissions.get(scope) not in ("write", "read" if method == "GET" else "write"):
                    return forbidden
                return getattr(self, handler)(request, *map(unquote, match.groups()))
        return _not_found()

    def _page(self, request, items, key=None):
        size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
        following = f"{self.url}{request.path}?{urlencode(request.query | {'page': page + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if len(items) > page * size else {}
        shown = items[(page - 1) * size : page * size]
        return Response({"total_count": len(items), key: shown} if key else shown, headers=headers)

    def _get_repository(self, _):
        return Response(self.repository)

    def _permission(self, _, login):
        return Response({"permission": self.collaborators.get(login, "read")})

    def _list_pulls(self, request):
        def matches(pull):
            head = f"{(pull['head']['repo'] or FORK)['owner']['login']}:{pull['head']['ref']}"
            wanted = {"head": head, "base": pull["base"]["ref"]}
            in_state = request.query.get("state", "open") in ("all", pull["state"])
            return in_state and all(request.query.get(key, value) == value for key, value in wanted.items())

        return self._page(request, list(filter(matches, self.pulls.values())))

    def _get_pull(self, _, number):
        return Response(self.pulls[int(number)]) if int(number) in self.pulls else _not_found()

    def _list_files(self, request, _):
        return self._page(request, self.changed_files[:3000])

    def _pulls_of_commit(self, request, commit):
        """Merged ones too, but never a fork's."""
        own = [each for each in self.pulls.values() if each["head"]["repo"] == self.repository]
        news = {each["number"]: set(self._history(each["head"]["sha"])) for each in own}
        found = [each for each in own if commit in news[each["number"]] - set(self._history(each["base"]["sha"]))]
        return self._page(request, found)

    def _list_comments(self, request, number):
        return self._page(request, [each for each in self.comments if each["number"] == int(number)])

    def _create_comment(self, request, number):
        if int(number) not in self.pulls:
            return _not_found()
        return _too_long(request) or Response(self.add_comment(request.json["body"], self.user, int(number)), 201)

    def _edit_comment(self, request, identity):
        comment = next((each for each in self.comments if each["id"] == int(identity)), None)
        if refused := _too_long(request) if comment else _not_found():
            return refused
        comment["body"] = request.json["body"]
        return Response(comment)

    def _delete_comment(self, _, identity):
        self.comments[:] = [each for each in self.comments if each["id"] != int(identity)]
        return Response(status=204)

    def _create_status(self, request, commit):
        body = request.json
        context, description = body.get("context", "default"), body.get("description") or ""
        if commit not in self.parents or body["state"] not in ("pending", "success", "failure", "error"):
            return refusal(422, "Validation Failed")
        if len(description) > 140 or len(context) > 255 or max(context + description) > "\uffff":
            return refusal(422, "Validation Failed: too long, or holds 4-byte Unicode")
        return Response(self.add_status(commit, context, body["state"], body.get("target_url"), description), 201)

    def _combined_status(self, request, commit):
        newest = {each["context"].lower(): each for each in self.statuses if each["sha"] == commit}
        return self._page(request, list(newest.values()), "statuses")

    def _list_check_runs(self, request, commit):
        own = (each for each in self.check_runs if each["head_sha"] == commit)
        found = [each for each in own if int(request.query.get("app_id", each["app"]["id"])) == each["app"]["id"]]
        return self._page(request, found, "check_runs")

    def _history(self, ref):
        history = [self.branches.get(ref, ref)]
        for commit in history:
            history += [parent for parent in self.parents.get(commit, []) if parent not in history]
        return history

    def _commit(self, commit):
        parents = [{"sha": each} for each in self.parents[commit]]
        return {"sha": commit, "parents": parents, "commit": {"committer": {"date": "2020-01-01T00:00:00Z"}}}

    def _tarball(self, _, commit):
        if commit not in self.trees:
            return _not_found()
        link = self.service.signed_url(self.service.add(commit, None, self.trees[commit], finalized=False))
        return Response(status=302, headers={"Location": link})

    def _get_commit(self, _, ref):
        commit = self.branches.get(ref, ref)
        return Response(self._commit(commit)) if commit in self.parents else refusal(422, "No commit found for SHA")

    def _list_commits(self, request):
        return self._page(request, list(map(self._commit, self._history(request.query["sha"]))))

    def _branches_at(self, _, commit):
        return Response([{"name": name} for name, tip in self.branches.items() if tip == commit])

    def _compare(self, _, base, head):
        base, head = self._history(base), self._history(head)
        if (common := next((each for each in head if each in base), None)) is None:
            return _not_found()
        status = {(True, True): "identical", (True, False): "ahead", (False, True): "behind"}
        files = self.changed_files[:300]
        relation = status.get((common == base[0], common == head[0]), "diverged")
        return Response({"status": relation, "merge_base_commit": self._commit(common), "files": files})

    def _list_deployments(self, request):
        keys = [key for key in ("sha", "ref", "environment") if key in request.query]
        found = [each for each in self.deployments if all(each[key] == request.query[key] for key in keys)]
        return self._page(request, found[::-1])

    def _deployment_statuses(self, request, identity):
        [deployment] = [each for each in self.deployments if each["id"] == int(identity)]
        return self._page(request, deployment["statuses"][::-1])

    def _get_run(self, _, identity):
        return Response(self.runs[int(identity)]) if int(identity) in self.runs else _not_found()

    def _list_artifacts(self, request, run_id=None):
        listed = [
            {
                "id": each.id,
                "name": each.name,
                "size_in_bytes": len(each.content),
                "expired": each.expired,
                "created_at": each.created_at,
                "workflow_run": {
                    **{key: self.runs[each.run_id][key] for key in ("id", "head_branch", "head_sha")},
                    "repository_id": self.repository["id"],
                    "head_repository_id": self.runs[each.run_id]["head_repository"]["id"],
                },
            }
            for each in self.artifacts
            if request.query.get("name", each.name) == each.name and int(run_id or each.run_id) == each.run_id
        ]
        return self._page(request, listed, "artifacts")

    def _download(self, _, identity):
        artifact = next((each for each in self.artifacts if each.id == int(identity)), None)
        if artifact is None or artifact.expired:
            return refusal(410, "Artifact has expired") if artifact else _not_found()
        return Response(status=302, headers={"Location": self.service.signed_url(artifact)})

    def _open_link(self, run_id, identity):
        found = [each for each in self.artifacts if (each.run_id, each.id) == (run_id, identity)]
        return Response(status=302, headers={"Location": self.service.signed_url(found[0])}) if found else _not_found()


def _too_long(request):
    return len(request.json["body"]) > 65_536 and refusal(422, "Body is too long (maximum is 65536 characters)")
