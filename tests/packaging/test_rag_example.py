"""The example of a support agent, with scripted models."""

import json
import shutil

from tests.fakes.agent import completion
from tests.fakes.runner import ROOT
from tests.fakes.server import Response


def models(request):
    if request.path.endswith("/embeddings"):
        letters = [[text.count(letter) for letter in "abcdefghijklmnopqrstuvwxyz"] for text in request.json["input"]]
        return Response({"data": [{"embedding": each} for each in letters]})
    task, material = (message["content"] for message in request.json["messages"])
    seen = json.loads(material)
    answer = seen.get("answer_to_grade", seen["conversation"][-1]["agent"])
    if "You play a user" in task:
        return completion(json.dumps({"done": "refunded" in answer, "message": "It is order 42."}))
    if "List each claim" in task:
        supported = answer in json.dumps(seen["conversation"][-1]["retrieved_context"])
        return completion(json.dumps({"claims": [{"claim": answer, "supported": supported}]}))
    declines = "cannot" in answer
    holds = declines if "declines to do" in task else "order 42" in answer if "this goal" in task else not declines
    return completion(json.dumps({"choice": "yes" if holds else "no"}))


def test_it_passes_its_gate_and_its_audit_and_a_wrong_fact_is_named(project, serve):
    shutil.copytree(ROOT / "examples/rag-support", project.folder, dirs_exist_ok=True)
    env = {"MODELS_URL": serve(models).url, "OPENAI_API_KEY": "a-key-for-the-models"}
    run = project.run(env=env)
    assert (run.code, run.results["counts"]["passed"], run.results["agreement"]["answers"]["kappa"]) == (0, 6, 1), (
        run.log
    )
    assert not (project.folder / "orders.json").exists()

    audit = project.evalgate("audit", run.out, "--judge", env=env)
    assert (audit.code, all(each["caught"] for each in json.loads(audit.file("audit.json"))["evals"].values())) == (
        0,
        True,
    )

    agent = project.folder / "agent.py"
    agent.write_text(agent.read_text().replace('" ".join(each["text"] for each in found)', '"It takes 9 days."'))
    wrong = project.run("--filter", "refund-time", env=env)
    assert (wrong.code, 'unsupported: "It takes 9 days."' in wrong.summary) == (1, True)
