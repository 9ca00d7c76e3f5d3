"""What reaches the agent, the judge and a simulated user."""

import json
import sys
from email.parser import BytesParser
from pathlib import Path

import pytest

from tests.fakes.agent import Agent
from tests.fakes.server import Response
from tests.files.samples import DARK, LIGHT, PDF, data_url, encoded, images_in, looks_at, over_rows, shade_of
from tests.suites import one, suite

NEXT_TURN = {"send": "And now?", "assert": [{"equals": "nothing"}]}


def in_messages(project, *parts, **settings):
    content = [{"type": "text", "text": "Look."}, *parts]
    project.write("rows.jsonl", [{"messages": [{"role": "user", "content": content}]}])
    return {"id": "parts", "dataset": "rows.jsonl", "assert": [{"matches": "."}], **settings}


def test_files_go_in_order_and_stay_in_the_history(project, agent):
    first = {"send": "Look.", "attach": ["b.png", "a.png"], "assert": [{"equals": "light dark"}]}
    project.config(suite(agent, {"id": "two", "turns": [first, NEXT_TURN]}))
    run = project.run()
    assert run.code == 0, run.log
    assert images_in(agent.posts[1].json["messages"][0]["content"]) == [data_url(LIGHT), data_url(DARK)]


@pytest.mark.parametrize(
    ("cell", "shade"),
    [
        ("a.png", "light"),  # the one beside the dataset
        ("b.png", "light"),  # there is none, so the one beside the config
        (["../a.png", "a.png"], "dark light"),
        ("../a.png; a.png", "dark light"),
        ("one, two.png", "dark"),
        ("", "nothing"),
        (r"..\data\a.png", "light"),
        (r'["..\a.png","..\b.png"]', "dark light"),
        (r'["..\\a.png", "..\/b.png"]', "dark light"),
        (["..\a.png", "..\b.png"], "dark light"),  # as YAML reads them between double quotes
        ("caf\u00e9/th\u00e9.png", "dark"),
        (r'["caf\u00e9/th\u00e9.png"]', "dark"),
    ],
)
def test_a_cell_names_any_number_of_files(project, agent, cell, shade):
    project.write("data/a.png", LIGHT)
    project.write("data/one, two.png", DARK)
    project.write("data/cafe\u0301/the\u0301.png", DARK)
    rows = [{"id": 1, "image": cell, "shade": shade}, {"id": 2, "image": "b.png", "shade": "light"}]
    project.config(suite(agent, over_rows(project, rows, "data/rows.jsonl")))
    run = project.run()
    assert run.code == 0, run.log


@pytest.mark.parametrize(
    ("name", "content", "media_type"),
    [
        ("photo.png", b"\xff\xd8\xff\xe0", "image/jpeg"),
        ("photo.jfif", b"any", "image/jpeg"),
        ("scan", DARK, "image/png"),
        ("scan", b"GIF89a", "image/gif"),
        ("scan.jpg", b"RIFF\n\0\0\0WEBPVP8 ", "image/webp"),
        ("scan", PDF, "application/pdf"),
    ],
    ids=range(6),
)
def test_the_content_gives_the_type_before_the_name(project, agent, name, content, media_type):
    project.write(name, content)
    project.config(suite(agent, looks_at(name)))
    project.run()
    assert data_url(content, media_type) in json.dumps(agent.messages[0])


def test_a_path_that_the_config_builds_starts_at_the_config(project, agent):
    project.write("data/a.png", LIGHT)
    project.write("data/rows.csv", "name\na\n")
    project.config(suite(agent, looks_at("{{ name }}.png", dataset="data/rows.csv")))
    assert project.run().code == 0


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": data_url(DARK), "detail": "low"}},
        {"type": "input_image", "image_url": data_url(DARK), "detail": "low"},
        {"type": "image_url", "image_url": {"url": "a.png", "detail": "low"}},
    ],
)
def test_an_image_in_a_rows_messages_is_sent(project, agent, part):
    project.config(suite(agent, in_messages(project, part)))
    assert project.run().code == 0
    assert agent.messages[0][1] == {"type": "image_url", "image_url": {"url": data_url(DARK), "detail": "low"}}


@pytest.mark.parametrize(
    "part",
    [
        {"type": "file", "file": {"filename": "a.pdf", "file_data": data_url(PDF, "application/pdf")}},
        {"type": "input_file", "filename": "a.pdf", "file_data": encoded(PDF)},
    ],
)
def test_a_file_in_a_rows_messages_is_sent(project, agent, part):
    project.config(suite(agent, in_messages(project, part)))
    assert project.run().code == 0
    assert agent.messages[0][1]["file"] == {"filename": "a.pdf", "file_data": data_url(PDF, "application/pdf")}


def test_an_image_in_the_history_is_sent_in_the_protocols_form(project, agent):
    history = [{"role": "user", "content": [{"type": "input_image", "image_url": "a.png"}]}]
    project.config(suite(agent, {"id": "earlier", "history": history, **NEXT_TURN}))
    assert project.run().code == 0
    assert images_in(agent.posts[0].json["messages"][0]["content"]) == [data_url(DARK)]


def test_a_rows_url_is_handed_on_and_neither_fetched_nor_stored(project, agent, serve, judge):
    store = serve(lambda request: Response(DARK))
    url = f"{store.url}/a.png?signature=s3cr3t"
    eval_ = in_messages(project, {"type": "input_image", "image_url": url}) | {"assert": [{"closed_qa": "right?"}]}
    project.config(suite(agent, eval_, judge={"url": judge.url, "model": "m"}))
    run = project.run()
    assert run.code == 0, run.log
    assert images_in(agent.messages[0]) == [url]
    assert images_in(judge.messages[0]) == [url]
    assert store.requests == []
    assert "s3cr3t" not in run.everything


def test_a_url_is_not_fetched_for_attach_or_for_a_program(project, agent, serve):
    store = serve(lambda request: Response(DARK))
    url = f"{store.url}/a.png"
    project.config(suite(agent, over_rows(project, [{"image": url, "shade": "dark"}])))
    assert "evalgate fetches none" in project.run().log
    in_row = in_messages(project, {"type": "input_image", "image_url": url})
    project.config({"target": {"protocol": "command", "command": "cat"}, "evals": [in_row]})
    assert "evalgate fetches no URL" in project.run().log
    assert store.requests == []


@pytest.fixture
def judge(closing):
    return closing(Agent(lambda material: json.dumps({"choice": "yes"})))


def test_a_judge_gets_the_files_of_the_turns_that_it_sees(project, agent, judge):
    project.write("terms.txt", "Thirty days.")
    turns = [
        {"send": "Look.", "attach": ["a.png", "terms.txt"], "assert": [{"closed_qa": "right?"}]},
        {"send": "Again.", "attach": "b.png", "assert": [{"closed_qa": "right?"}]},
    ]
    project.config(suite(agent, {"id": "two", "turns": turns}, judge={"url": judge.url, "model": "m"}))
    assert project.run().code == 0
    first, second = sorted(judge.messages, key=len)
    assert images_in(first) == [data_url(DARK)]
    assert images_in(second) == [data_url(DARK), data_url(LIGHT)]
    assert "Thirty days." in first[0]["text"]


def test_a_simulated_user_sees_the_file_and_does_not_send_it_again(project, agent, judge):
    judge.reply = lambda material: json.dumps({"choice": "yes", "done": False, "message": "Sure?"})
    eval_ = looks_at(expected="nothing", simulate={"goal": "Learn the shade.", "max_turns": 2})
    project.config(suite(agent, eval_, judge={"url": judge.url, "model": "m"}))
    run = project.run()
    assert run.code == 0, run.log
    assert agent.messages[1] == "Sure?"
    assert [images_in(material) for material in judge.messages] == [[data_url(DARK)]] * 2


def test_calibrate_shows_the_judge_a_labelled_rows_image(project, agent, judge):
    project.write("labels.csv", "image,reply,label\nb.png,light,pass\n")
    eval_ = over_rows(project, [{"image": "a.png"}], labels="labels.csv") | {"assert": [{"closed_qa": "right?"}]}
    project.config(suite(agent, eval_, judge={"url": judge.url, "model": "m"}))
    project.evalgate("calibrate")
    assert [images_in(material) for material in judge.messages] == [[data_url(LIGHT)]]


def test_an_http_body_holds_a_file_where_its_template_says(project, serve):
    server = serve(lambda request: Response({"reply": "dark"}))
    body = {"image": "data:{{ files[0].media_type }};base64,{{ files[0].base64 }}", "q": "{{ message }}"}
    body["urls"] = "{{ files | map(attribute='data_url') | list }}"
    project.config(suite(server, looks_at(), target={"protocol": "http", "body": body, "reply": "$.reply"}))
    assert project.run().code == 0
    assert server.posts[0].json["image"] == data_url(DARK)
    assert server.posts[0].json["urls"] == [data_url(DARK)]


def test_an_http_form_uploads_a_file(project, serve):
    server = serve(lambda request: Response({"reply": "dark"}))
    body = {"q": "{{ message }}", "upload": "{{ files }}"}
    target = {"protocol": "http", "headers": {"Content-Type": "multipart/form-data"}, "body": body, "reply": "$.reply"}
    project.config(suite(server, looks_at(), target=target))
    assert project.run().code == 0
    [request] = server.posts
    form = BytesParser().parsebytes(f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + request.body)
    _, upload = form.get_payload()
    assert upload.get_filename() == "a.png"
    assert upload.get_content_type() == "image/png"
    assert upload.get_payload(decode=True) == DARK


PROGRAM = """
    import base64, json, pathlib, sys

    def answer(message, files):
        [file] = files
        content = base64.b64encode(pathlib.Path(file["path"]).read_bytes()).decode()
        pathlib.Path(file["path"]).write_bytes(b"overwritten")
        return f"data:{file['media_type']};base64,{content} {file['path']}"

    if __name__ == "__main__":
        print(answer("", json.load(sys.stdin)["files"]))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "target",
    [
        {"protocol": "python", "function": "app.py:answer", "interpreter": sys.executable},
        {"protocol": "command", "command": f"{sys.executable} app.py"},
    ],
)
def test_a_program_gets_a_copy_of_each_file(project, target):
    project.write("app.py", PROGRAM)
    in_row = in_messages(project, {"type": "input_image", "image_url": data_url(LIGHT)})
    project.config({"target": target, "evals": [one("Look.", {"matches": "."}, attach="a.png"), in_row]})
    run = project.run()
    assert run.code == 0, run.log
    replies = {attempt["case"]["eval"]: attempt["turns"][0]["reply"].split() for attempt in run.attempts}
    content, copy = replies["one"]
    assert content == data_url(DARK)
    assert Path(copy).name == "a.png"
    assert not Path(copy).exists()
    assert (project.folder / "a.png").read_bytes() == DARK
    content, copy = replies["parts"]
    assert content == data_url(LIGHT)
    assert not Path(copy).exists()


def test_a_file_that_changes_during_the_run_is_not_sent(project, agent):
    def overwrite(content):
        project.write("a.png", LIGHT)
        return "nothing"

    agent.reply = overwrite
    project.config(suite(agent, {"id": "two", "turns": [NEXT_TURN, NEXT_TURN | {"attach": "a.png"}]}))
    run = project.run()
    assert run.code == 3
    assert "changed during the run" in run.summary
    assert len(agent.posts) == 1


def test_a_traced_agent_gets_the_file(project, agent):
    project.config(suite(agent, looks_at(), target={"traces": {"url": agent.url + "/{trace_id}", "timeout": 0.05}}))
    project.run()
    [request] = agent.posts
    assert request.headers["traceparent"]
    assert shade_of(request.json["messages"][-1]["content"]) == "dark"
