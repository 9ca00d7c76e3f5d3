"""Microsoft's host for Responses agents, around a scripted handler. Usage: azure_host.py PORT [VERSION]"""

import json
import sys
from urllib.request import urlopen

from azure.ai.agentserver.responses import ResponseEventStream, ResponsesAgentServerHost

# Its default observability would look for an Azure machine's metadata service.
app = ResponsesAgentServerHost(configure_observability=None)


def text_of(item):
    content = item["content"]
    return content if isinstance(content, str) else content[0]["text"]


def files_in(items):
    for item in items:
        for part in item["content"] if item.get("role") == "user" and isinstance(item["content"], list) else ():
            url = part.get("image_url") or part.get("file_data") or ""
            if url.startswith("data:"):
                with urlopen(url) as file:
                    yield f"{file.headers.get_content_type()} {file.read().hex()}"


@app.response_handler
async def answer(request, context, cancellation_signal):
    items = [*await context.get_history(), *await context.get_input_items()]
    said = [text_of(item) for item in items if item.get("role") == "user"]
    verb, *rest = said[-1].split()
    stream = ResponseEventStream(response_id=context.response_id, request=request)
    yield stream.emit_created()
    yield stream.emit_in_progress()
    if verb == "fail":
        yield stream.emit_failed(message="out of coffee")
        return
    if items[-1]["type"] == "function_call_output":
        events = [*stream.output_item_message(f"The tool said: {items[-1]['output']}")]
    elif verb in ("refund", "locate"):
        events = [*stream.output_item_function_call(verb, "call_1", json.dumps({"order": int(rest[-1])}))]
        if verb == "refund":
            events += stream.output_item_function_call_output("call_1", "done")
            events += stream.output_item_message("The tool said: done")
    elif verb == "files":
        events = [*stream.output_item_message(", ".join(files_in(items)))]
    elif verb == "version":
        events = [*stream.output_item_message(sys.argv[2])]
    else:
        events = [*stream.output_item_message(f"You began with: {said[0]}")]
    for event in events:
        yield event
    yield stream.emit_completed(usage={"input_tokens": 10, "output_tokens": 5, "total_tokens": 15})


app.run(host="127.0.0.1", port=int(sys.argv[1]))
