"""Scores a run's rows with Microsoft's own evaluators. Usage: azure_evaluators.py PORT

A POST holds `criteria`, `rows` and the URL of a `judge`, and gets each row's results.
"""

import importlib
import json
import re
import sys
import tempfile
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import nltk
from azure.ai.evaluation import evaluate


def stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise OSError(f"{arguments[0]} is another host")


sys.addaudithook(stay_on_loopback)
# The text metrics would download NLTK's data, of which they need only the splitting into sentences.
nltk.find, nltk.word_tokenize = str, partial(nltk.word_tokenize, preserve_line=True)


def evaluator(criterion, judge):
    name = criterion["evaluator_name"].removeprefix("builtin.")
    folder = name if name == "f1_score" else name.removesuffix("_score")
    module = importlib.import_module(f"azure.ai.evaluation._evaluators._{folder}._{folder}")
    [kind] = [
        each for key, each in vars(module).items() if key.strip("_").lower() == f"{name}evaluator".replace("_", "")
    ]
    parameters = dict(criterion["initialization_parameters"])
    if model := parameters.pop("deployment_name", None):
        parameters["model_config"] = {"type": "openai", "base_url": judge, "api_key": "none", "model": model}
    return kind(**parameters)


def columns(criterion):
    # The service knows these two inputs by other names than the library does.
    renamed = {"actions": "response", "expected_actions": "ground_truth"}
    mapping = criterion["data_mapping"].items()
    return {renamed.get(key, key): re.sub(r"{{(\w+)\.(\w+)}}", r"${data.\1_\2}", text) for key, text in mapping}


def scored(criteria, rows, judge):
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as data:
        for row in rows:
            places = zip(("item", "sample"), row, strict=True)
            print(
                json.dumps({f"{name}_{key}": part[key] for name, part in places for key in part}), file=data, flush=True
            )
        result = evaluate(
            data=data.name,
            evaluators={each["name"]: evaluator(each, judge) for each in criteria},
            evaluator_config={each["name"]: {"column_mapping": columns(each)} for each in criteria},
            _convert_to_aoai_evaluation_result=True,
            _eval_id="eval",
            _eval_run_id="run",
            _eval_meta_data={"testing_criteria": criteria},
        )
    return [item["results"] for item in result["_evaluation_results_list"]]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.dumps(scored(**json.loads(self.rfile.read(int(self.headers["Content-Length"]))))).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
