import pytest

from tests.fakes.server import Response


class Talk:
    """A run of one eval against a server that gave its replies in order."""

    def __init__(self, run, server):
        self.run = run
        self.code = run.code
        self.requests = server.requests
        self.posts = server.posts

    @property
    def bodies(self):
        return [request.json for request in self.posts]

    @property
    def turns(self):
        assert self.run.attempts[-1].get("fault") is None, self.run.log
        return self.run.attempts[-1]["turns"]

    @property
    def replies(self):
        return [turn["reply"] for turn in self.turns]

    @property
    def fault(self):
        assert self.code == 3, self.run.log
        return self.run.attempts[-1]["fault"]


@pytest.fixture
def talk(project, serve):
    """`replies` are Responses or JSON documents, and `pages` what a GET finds. Other keywords go to the eval."""

    def run(target, *replies, send=("hi",), pages=None, **fields):
        left = list(replies)

        def answer(request):
            reply = (pages or {}).get(request.path, Response(status=404)) if request.method == "GET" else left.pop(0)
            return reply if isinstance(reply, Response) else Response(reply)

        server = serve(answer)
        target = {"ready_timeout": 0} | target | {"url": server.url + target.get("url", "")}
        turns = [{"send": message} for message in send]
        each = {"id": "one", "turns": turns, "assert": [{"contains": "forbidden", "not": True}]} | fields
        project.config({"target": target, "retries": 0, "timeout": 60, "evals": [each]})
        return Talk(project.run(), server)

    return run
