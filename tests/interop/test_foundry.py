"""Whole evalgate processes against the fake Foundry: with Azurite as its storage, and on other tools' files."""

import base64
import re
import shutil
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import pytest
from azure.storage.blob import BlobClient, BlobServiceClient, generate_container_sas

from tests.fakes.foundry import Foundry
from tests.fakes.foundry_items import Answer
from tests.foundry.team import CLOUD, DIRECT, Team
from tests.interop.parts import installed, shared
from tests.project import BASE_ENVIRONMENT

ACCOUNT, KEY = "shop", base64.b64encode(b"a key for this test alone").decode()
CUSTOMS = {
    "custom_prompt_kid_friendly": {
        "init_parameters": {"properties": {"deployment_name": {}}, "required": ["deployment_name", "threshold"]},
        "data_schema": {"properties": {"query": {}, "response": {}}, "required": ["query", "response"]},
        "metrics": {"score": {"min_value": 1, "max_value": 5}},
    },
    "custom_code_1": {
        "init_parameters": {"properties": {"pass_threshold": {}}, "required": ["pass_threshold"]},
        "data_schema": {"properties": {"response": {}}, "required": ["response"]},
        "metrics": {"result": {"min_value": 0, "max_value": 1}},
    },
}
# By file: its rows, and for a bare dataset the evaluators to try and whether every row is one turn.
AGENTOPS = {"agentops_rag.jsonl": 2, "agentops_smoke.jsonl": 3, "agentops_tools.jsonl": 3}
AGENT_EVALS = {
    "aiagentevals_dataset-data-mapping.json": (3, 2),
    "aiagentevals_dataset-openai-graders.json": (2, 4),
    "aiagentevals_dataset-tiny.json": (2, 8),
    "aiagentevals_dataset.json": (15, 31),
}
DATASETS = {
    "foundry_agent_evaluation_data.jsonl": (5, "intent_resolution tool_call_accuracy task_adherence", False),
    "foundry_conversation_data.jsonl": (2, "coherence", False),
    "foundry_evaluate_test_data.jsonl": (3, "groundedness similarity", True),
    "foundry_quality_data.jsonl": (4, "groundedness similarity f1_score", True),
}


@pytest.fixture
def foundry(closing, tmp_path):
    return closing(Foundry(tmp_path))


@pytest.fixture
def run(project, foundry):
    return lambda *arguments: project.process("run", *arguments, env=foundry.env)


@pytest.fixture
def azurite(tmp_path):
    options = (
        "--blobHost 127.0.0.1 --blobPort 0 --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent"
    )
    command = [installed("azurite/node_modules/.bin/azurite-blob"), *options.split()]
    env = BASE_ENVIRONMENT | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[1] for line in process.stdout if (found := re.search(r"listens on (http\S+)", line)))
            yield BlobServiceClient(f"{url}/{ACCOUNT}", {"account_name": ACCOUNT, "account_key": KEY})
        finally:
            process.kill()


def test_the_upload_against_azurite(project, foundry, azurite, run):
    def signed(permission):
        expiry = datetime.now(UTC) + timedelta(hours=1)
        return generate_container_sas(ACCOUNT, "datasets", account_key=KEY, permission=permission, expiry=expiry)

    container, writing, reading = azurite.create_container("datasets"), signed("rcw"), signed("r")
    foundry.container = lambda *_: f"{container.url}?{writing}"
    foundry.read_blob = lambda url: BlobClient.from_blob_url(f"{url}?{reading}").download_blob().readall()
    Team(project, foundry).write({"equals": "{{ query }}"}, rows=[{"query": "Grüße, 世界"}], sync="foundry")
    first = run()
    assert (first.code, foundry.runs[0].rows[0]["query"]) == (0, "Grüße, 世界")

    foundry.datasets.clear()  # as after an upload that died before its last step
    assert (run().code, len(list(container.list_blobs()))) == (0, 1)

    foundry.container = lambda *_: f"{container.url}?{reading}"
    Team(project, foundry).write(rows=2, sync="auto")
    refused = run()
    assert refused.code == 0
    assert "HTTP 403" in refused.results["datasets"][0]["fallback_reason"]
    assert not [
        query for query in (writing, reading) if query.partition("sig=")[2] in first.everything + refused.everything
    ]


def test_a_slow_run_has_a_heartbeat_and_is_cancelled_at_the_deadline(project, foundry, run):
    foundry.advance = lambda remote: setattr(remote, "status", "in_progress")
    Team(project, foundry).write()
    ended = run("--deadline", 25)
    (remote,) = foundry.runs
    assert (ended.code, remote.status) == (3, "canceled")
    assert f"waiting for Foundry run {remote.id} (in_progress)" in ended.log
    assert "deadline" in ended.summary
    assert remote.url in ended.summary


def reached(foundry, method, ending, hold):
    """An event that is set once such a call has taken effect. Its reply waits for `hold`."""
    arrived = threading.Event()

    def slowly(answer):
        reply = answer()
        arrived.set()
        hold.wait(120)
        return reply

    foundry.fail(method, ending, slowly, times=1)
    return arrived


@pytest.mark.parametrize("call", [("POST", "/runs"), ("GET", r"/evalrun_\d+")])
def test_a_signal_cancels_the_run_while_a_call_hangs(project, foundry, call):
    foundry.advance = lambda remote: setattr(remote, "status", "in_progress")
    arrived = reached(foundry, *call, hold := threading.Event())
    process = Team(project, foundry).write().start()
    try:
        assert arrived.wait(120)
        process.terminate()
        process.wait(60)  # the call is still unanswered
    finally:
        hold.set()
    ended = project.finish(process)
    assert (ended.code, [each.status for each in foundry.runs]) == (3, ["canceled"])
    assert "SIGTERM" in ended.summary


@pytest.mark.parametrize("call", [("POST", "/runs"), ("GET", r"/evalrun_\d+"), ("GET", "/output_items")])
@pytest.mark.parametrize("target", [CLOUD, DIRECT])
def test_after_a_kill_resume_picks_the_run_up(project, foundry, run, call, target):
    arrived = reached(foundry, *call, hold := threading.Event())
    process = Team(project, foundry).write(rows=3, target=target).start()
    assert arrived.wait(120)
    process.kill()
    process.communicate()
    hold.set()
    assert passed(run("--resume")) == 3
    assert (len(foundry.runs), len(foundry.responses)) == (1, 3 if target is DIRECT else 0)


def test_every_public_file_is_tried_below():
    assert {path.name for path in shared("data/formats").iterdir()} == {*AGENTOPS, *AGENT_EVALS, *DATASETS}


def passed(run):
    assert run.code == 0, run.log
    return run.results["counts"]["passed"]


@pytest.mark.parametrize("execution", ["cloud", "local"])
@pytest.mark.parametrize("name", AGENTOPS)
def test_agentops_datasets(project, foundry, run, name, execution):
    shutil.copy(shared(f"data/formats/{name}"), project.folder)
    foundry.reply = lambda message, _: Answer("Fine.", [("get_weather", {})] * ("weather" in message))
    project.write("agentops.yaml", f"version: 1\nagent: support:3\ndataset: {name}\nexecution: {execution}\n")
    assert passed(run("--config", "agentops.yaml")) == AGENTOPS[name]
    assert len(foundry.runs) == 1


@pytest.mark.parametrize("name", AGENT_EVALS)
def test_data_files_of_ai_agent_evals(foundry, run, name):
    foundry.customs |= CUSTOMS
    rows = passed(run("--config", shared(f"data/formats/{name}"), "--agent", "support:3"))
    assert [(rows, len(each.criteria)) for each in foundry.runs] == [AGENT_EVALS[name]]


@pytest.mark.parametrize("name", DATASETS)
def test_foundry_datasets(project, foundry, run, name):
    rows, evaluators, single_turn = DATASETS[name]
    checks = [{"foundry": each} for each in evaluators.split()]
    dataset = {"dataset": str(shared(f"data/formats/{name}"))}
    Team(project, foundry).write(*checks, target=DIRECT, each=dataset, sync="auto")
    assert passed(run()) == rows
    Team(project, foundry).write(*checks, target=CLOUD, each=dataset, sync="auto")
    in_cloud = run()
    if single_turn:
        assert passed(in_cloud) == rows
    else:
        assert in_cloud.code == 2
        assert re.search(r"has \d turns. Use `execution: direct`", in_cloud.log)
