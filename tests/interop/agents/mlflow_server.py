"""MLflow's AgentServer, around a scripted agent that keeps nothing. Usage: mlflow_server.py PORT"""

import json
import os
import sys

import mlflow
import uvicorn
from mlflow.genai.agent_server import AgentServer, invoke, stream
from mlflow.types.responses import create_function_call_item, create_function_call_output_item, create_text_output_item

os.environ.pop("OTEL_SDK_DISABLED")  # its traces go to a file
mlflow.set_tracking_uri("sqlite:///traces.db")


def items_for(request):
    items = [item.model_dump() for item in request.input]
    said = [item["content"] for item in items if item.get("role") == "user"]
    verb, *rest = said[-1].split()
    if verb == "fail":
        raise RuntimeError("out of coffee")
    if items[-1]["type"] == "function_call_output":
        yield create_text_output_item(f"The tool said: {items[-1]['output']}", "m")
    elif verb in ("refund", "locate"):
        yield create_function_call_item("f", "call_1", verb, json.dumps({"order": int(rest[-1])}))
        if verb == "refund":
            yield create_function_call_output_item("call_1", "done")
            yield create_text_output_item("The tool said: done", "m")
    else:
        yield create_text_output_item(f"You began with: {said[0]}", "m")


@invoke()
def whole(request):
    return {"output": list(items_for(request))}


@stream()
def streamed(request):
    for item in items_for(request):
        yield {"type": "response.output_item.done", "item": item}


uvicorn.run(AgentServer("ResponsesAgent").app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
