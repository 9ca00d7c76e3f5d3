"""An agent that speaks OpenAI chat completions and answers through a function."""

import json

from tests.fakes.server import Response, Server


def completion(text, *, tools=(), finish_reason="stop", usage=(10, 5)):
    """`tools` holds pairs of name and arguments."""
    calls = [
        {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for index, (name, arguments) in enumerate(tools)
    ]
    message = {"role": "assistant", "content": text, **({"tool_calls": calls} if calls else {})}
    document = {"model": "fake", "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}
    if usage:
        document["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return Response(document)


def delta(text=None, *, finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": {"content": text, **fields}, "finish_reason": finish_reason}]}


class Agent(Server):
    """`reply(message)` gives the text or a whole Response. By default the agent echoes."""

    def __init__(self, reply=str, **options):
        super().__init__(self._answer, **options)
        self.reply = reply

    def _answer(self, request):
        if request.method != "POST":
            return Response({"detail": "Method Not Allowed"}, 405)
        answer = self.reply(request.json["messages"][-1]["content"])
        return answer if isinstance(answer, Response) else completion(answer)

    @property
    def messages(self):
        return [request.json["messages"][-1]["content"] for request in self.posts]
