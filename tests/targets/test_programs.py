"""`python` and `command` targets. tests/interop/test_frameworks.py runs them in environments that are not ours."""

import json
import os
import resource
import select
import signal
import sys

import pytest

from tests.repository import FUNCTION
from tests.suites import numbered, one

pytestmark = pytest.mark.slow

AS_COMMAND = (
    f"{sys.executable} -S -c \"import app, json; print(json.dumps(app.answer(json.loads(input())['message'])))\""
)
COMMAND = {"protocol": "command", "command": AS_COMMAND}
both = pytest.mark.parametrize("target", [FUNCTION, COMMAND], ids=["python", "command"])
BAN = {"contains": "forbidden", "not": True}
SECRET = "sk-0123456789abcdef"
UNRULY = """
    import os, sys, time

    def answer(message):
        if message == "1":
            time.sleep(600)
        if message == "2":
            os._exit(0)
        if message == "3":
            sys.exit(0)
        if message == "4":
            raise KeyError(os.environ["OPENAI_API_KEY"])
        if message == "5":
            print("my key is", os.environ["OPENAI_API_KEY"], file=sys.stderr)
        return {"reply": message}
"""


@pytest.fixture
def run(project):
    def start(target, source, *evals, env=None, **settings):
        project.write("app.py", source)
        project.config({"target": target, "retries": 0, "evals": list(evals or [one("hi", BAN)])} | settings)
        return project.run(env=env)

    return start


def replies(result):
    return [turn["reply"] for attempt in result.attempts for turn in attempt["turns"]]


@both
def test_text_tool_calls_context_and_usage_are_graded(run, target):
    source = """
        def answer(message):
            calls = [{"name": "refund", "arguments": {"order": 42}, "result": "done"}]
            usage = {"input_tokens": 9, "output_tokens": 1}
            return {"reply": "Café", "tool_calls": calls, "context": ["a"], "usage": usage}
    """
    checks = [{"equals": "Café"}, {"called_tool": "refund", "with": {"order": 42}}, {"max_tokens": 10}]
    wrong = one("hi", {"called_tool": "refund", "with": {"order": 43}}, id="wrong")
    result = run(target, source, one("hi", *checks), wrong)
    assert result.dispositions == {"one": "passed", "wrong": "behavior_failure"}
    assert result.attempts[0]["turns"][0]["context"] == ["a"]


@both
@pytest.mark.parametrize("check", [{"called_tool": "erase", "not": True}, {"max_tokens": 5}])
def test_what_was_not_reported_passes_no_check(run, target, check):
    assert run(target, "answer = lambda message: {'reply': 'A'}", one("hi", check)).code == 3


@both
@pytest.mark.parametrize(
    "given", ["{'reply': None}", "{'error': 'busy'}", "{'tool_calls': []}", "{'reply': 'A', 'tool_calls': [7]}"]
)
def test_what_is_no_reply_passes_no_ban(run, target, given):
    assert run(target, f"answer = lambda message: {given}").code == 3


@pytest.mark.parametrize(
    "given", ["None", "{'answer': 'A'}", "(piece for piece in 'AB')", "object()", "{'reply': b'A'}"]
)
def test_a_function_that_gives_no_text_passes_no_ban(run, given):
    assert run(FUNCTION, f"answer = lambda message: {given}").code == 3


@both
def test_one_that_hangs_exits_or_prints_a_secret_costs_only_its_own_case(run, project, target):
    result = run(target, UNRULY, numbered(project, 8), env={"OPENAI_API_KEY": SECRET}, timeout=2, concurrency=3)
    faults = {each["case"]["id"]: each["fault"]["category"] for each in result.attempts if each.get("fault")}
    assert faults.keys() == {"rows/1", "rows/2", "rows/3", "rows/4"}
    assert faults["rows/1"] == "timeout"
    assert result.code == 3
    assert result.results["counts"]["passed"] == 4
    assert 'app.py", line 11, in answer' in result.log
    assert "my key is" in result.log
    assert SECRET not in result.everything


@both
def test_a_private_run_shows_nothing_that_it_printed(run, target):
    source = "import sys\ndef answer(message):\n    print('Ada' * 2, file=sys.stderr)\n    raise KeyError('Ada' * 2)"
    result = run(target, source, report={"private": True})
    assert result.code == 3
    assert "AdaAda" not in result.everything


@both
def test_the_runners_tokens_are_withheld(run, target):
    source = "import os\nanswer = lambda message: {'reply': ' '.join(os.environ)}"
    [names] = replies(run(target, source, env={"INPUT_GITHUB-TOKEN": "a", "ACTIONS_RUNTIME_TOKEN": "b", "REGION": "c"}))
    assert "REGION" in names
    assert "TOKEN" not in names


@both
@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_run(project, target, ending):
    os.mkfifo(project.folder / "alive")
    source = f"""
        import subprocess, time

        def answer(message):
            subprocess.Popen(["sleep", "60"], stdout=open("alive", "w"))
            time.sleep({60 if ending else 0})
            return message
    """
    project.write("app.py", source)
    project.config({"target": target, "evals": [one("hi", BAN)]})
    process = project.start("run")
    with (project.folder / "alive").open() as alive:  # opens once the function runs, and reads as ended with its child
        if ending:
            process.send_signal(ending)
        assert select.select([alive], [], [], 20)[0]
    assert (project.finish(process).code == 0) == (ending is None)


def test_a_function_gets_what_it_declares_and_a_conversation_stays_in_one_process(run, project):
    source = """
        import asyncio, json, os

        async def answer(text, *, messages, session, row):
            await asyncio.sleep(0.01)
            print("not the reply")
            return json.dumps([os.getpid(), session, row["tier"], [each["role"] for each in messages], text])
    """
    project.write("rows.csv", "id,tier\n1,gold\n2,blue\n3,red")
    talk = {"id": "talk", "dataset": "rows.csv", "turns": [{"send": "a"}, {"send": "b"}], "assert": [BAN]}
    result = run(FUNCTION | {"system": "Be brief."}, source, talk)
    seen = [[json.loads(turn["reply"]) for turn in attempt["turns"]] for attempt in result.attempts]
    assert all(first[:3] == second[:3] for first, second in seen)
    assert len({first[1] for first, _ in seen}) == 3
    assert {first[2] for first, _ in seen} == {"gold", "blue", "red"}
    assert seen[0][1][3:] == [["system", "user", "assistant", "user"], "b"]


@pytest.mark.parametrize("name", ["shop/agent.py:Bot.answer", "shop.agent:Bot.answer"])
def test_a_function_in_a_package_runs_in_the_configs_folder_under_the_python_on_the_path(project, name):
    project.write("evals/shop/__init__.py", "WORD = open('word').read()")
    project.write("evals/shop/agent.py", "from . import WORD\nclass Bot:\n    answer = staticmethod(lambda _: WORD)")
    project.write("evals/word", "4")
    project.write("evals/evalgate.yml", {"target": {"protocol": "python", "function": name}, "evals": [one()]})
    assert project.run("--config", "evals/evalgate.yml", env={"PATH": os.path.dirname(sys.executable)}).code == 0


def test_a_function_imports_its_neighbour_by_its_bare_name_beside_an_init_file(project):
    project.write("python-backend/__init__.py", "")
    project.write("python-backend/airline.py", "WORD = '4'")
    project.write("python-backend/glue.py", "from airline import WORD\nanswer = lambda _: WORD")
    project.config({"target": {"protocol": "python", "function": "python-backend/glue.py:answer"}, "evals": [one()]})

    run = project.run(env={"PATH": os.path.dirname(sys.executable)})

    assert run.code == 0, run.log


@pytest.mark.parametrize(
    ("source", "changes", "code", "message"),
    [
        ("import absent", {}, 3, "No module named 'absent'"),
        ("reply = str", {}, 3, "has no attribute 'answer'"),
        ("", {"interpreter": "python-absent"}, 3, "Check `interpreter`"),
        ("", {"function": "ap.py:answer"}, 2, "ap.py"),
        ("", {"function": "answer"}, 2, "app/agent.py:answer"),
    ],
)
def test_a_function_that_cannot_be_loaded_says_why_once(run, source, changes, code, message):
    result = run(FUNCTION | changes, source)
    assert result.code == code
    assert message in result.log
    assert result.attempts == []


@pytest.mark.parametrize(
    ("call", "code"), [("{'name': enum.Enum('T', {'A': 'refund'}).A}", 1), ("object()", 3), ("len", 3)]
)
def test_a_call_is_never_named_by_its_repr(run, call, code):
    source = f"import enum\nanswer = lambda message: {{'reply': 'A', 'tool_calls': [{call}]}}"
    assert run(FUNCTION, source, one("hi", {"called_tool": "refund", "not": True})).code == code


def test_a_password_in_an_inherited_url_is_redacted(run):
    result = run(FUNCTION, "import os\nanswer = lambda _: os.environ['DB']", env={"DB": "pg://u:hunter2hunter2@db/x"})
    assert result.code == 0
    assert "hunter2" not in result.everything


@pytest.mark.parametrize(
    ("target", "settings", "code"),
    [
        ({"system": "Be brief."}, {"send": "hi", "assert": [{"equals": "hi"}]}, 3),
        ({}, {"send": "hi", "history": [{"role": "user", "content": "a"}], "assert": [{"equals": "hi"}]}, 3),
        ({}, {"dataset": "rows.jsonl", "assert": [BAN]}, 3),
        ({}, {"dataset": "rows.jsonl", "assert": [{"equals": "hi"}]}, 0),
    ],
)
def test_what_only_messages_can_carry_is_not_dropped(run, project, target, settings, code):
    project.write("rows.jsonl", [{"input": [{"role": "system", "content": "a"}, {"role": "user", "content": "hi"}]}])
    result = run(FUNCTION | target, "answer = lambda text: text", {"id": "a"} | settings)
    assert result.code == code
    assert "declares no `messages`" in result.summary


def test_concurrency_bounds_the_processes(run, project):
    source = "import os, time\nanswer = lambda message: time.sleep(0.02) or str(os.getpid())"
    result = run(FUNCTION | {"concurrency": 2}, source, numbered(project, 30, **{"assert": [BAN]}))
    assert result.code == 0
    assert len(set(replies(result))) <= 2


def test_a_command_reads_the_turn_and_may_print_text_or_logs_around_its_mapping(run, project):
    [given] = replies(run({"protocol": "command", "command": "tee given | wc -l"}, ""))
    assert given.strip() == "1"
    given = (project.folder / "given").read_text()
    assert json.loads(given).keys() == {"message", "messages", "session", "row", "files"}
    logging = {"protocol": "command", "command": """printf 'Loading\\n{\\n "reply": "A"\\n}\\n{"level": 1}\\nDone'"""}
    assert replies(run(logging, "")) == ["A"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cat; echo A", "its own request"),
        ("echo A; exit 1", "exited with code 1"),
        ("true", "printed nothing"),
        ("yes", "more than the limit"),
    ],
)
def test_a_command_that_fails_is_no_reply(run, command, message):
    result = run({"protocol": "command", "command": command}, "")
    assert result.code == 3
    assert message in result.log


def test_stored_answers_are_graded_again_without_the_function(run, project):
    project.write("rows.csv", "input,expected\nhi,wrong")
    run(
        FUNCTION,
        "answer = lambda text, row: text",
        {"id": "a", "dataset": "rows.csv", "assert": [{"equals": "{{ expected }}"}]},
    )
    project.write("rows.csv", "input,expected\nhi,hi")
    (project.folder / "app.py").unlink()
    assert project.run("--regrade", "evalgate-results").code == 0


@both
def test_content_blocks_and_a_providers_usage_are_read(run, target):
    source = """
        def answer(message):
            blocks = [{"type": "thinking", "thinking": "Canberra?"}, {"type": "text", "text": "Sydney"}]
            unknown = [{"type": "text", "value": "forbidden"}, {"type": "thinking", "thinking": "Hm."}]
            usage = {"input_tokens": 7, "cache_read_input_tokens": 39000, "output_tokens": 20}
            return {"reply": unknown if message == "odd" else blocks, "usage": usage}
    """
    evals = [one("hi", {"contains": "Canberra"}, id="thought"), one("hi", {"equals": "Sydney"}, id="text")]
    evals += [one("hi", {"max_tokens": 1000}, id="tokens"), one("odd", BAN, id="odd")]
    assert run(target, source, *evals, concurrency=1).dispositions == {
        "thought": "behavior_failure",
        "text": "passed",
        "tokens": "behavior_failure",
        "odd": "infrastructure_failure",
    }


def test_what_a_function_returns_is_read_as_its_library_would_write_it(run):
    source = """
        import collections, datetime, pydantic

        class Page(pydantic.BaseModel):
            age: datetime.timedelta

        def answer(message):
            item = {"page": float("nan"), "score": float("inf"), datetime.date(2020, 1, 2): b"text"}
            return {"reply": "A", "context": collections.deque([item, Page(age=60), {"a": 1}.values()])}
    """
    assert run(FUNCTION, source).attempts[0]["turns"][0]["context"] == [
        {"page": None, "score": None, "2020-01-02": "text"},
        {"age": "PT1M"},
        [1],
    ]


@pytest.mark.parametrize("before", ["", "asyncio.set_event_loop(asyncio.new_event_loop())"])
def test_the_loop_that_a_module_takes_on_import_is_the_one_that_runs_it(run, before):
    source = f"""
        import asyncio
        {before}
        loop = asyncio.get_event_loop()

        async def answer(message):
            return await loop.run_in_executor(None, str, message)
    """
    assert run(FUNCTION, source, one()).code == 0


@pytest.mark.parametrize(
    ("file", "imports"),
    [
        ("shop/bot.py", "from .words import WORD"),
        ("shop/shop.py", "from . import words\nimport shop.words\nassert words is shop.words\nfrom words import WORD"),
        ("shop/agents/bot.py", "from ..words import WORD"),
    ],
)
def test_a_relative_import_needs_no_init_file(run, project, file, imports):
    project.write("shop/words.py", "WORD = '4'")
    project.write(file, f"{imports}\nanswer = lambda message: WORD")
    result = run(FUNCTION | {"function": f"{file}:answer"}, "", one())
    assert result.code == 0, result.log


def test_a_function_that_forks_is_graded_on_its_own_replies(run, project):
    source = """
        import os, time

        def answer(message):
            if message == "0":
                os.fork()
            time.sleep(0.02)
            return message
    """
    result = run(FUNCTION, source, numbered(project, 6), concurrency=1)
    assert result.results["counts"]["passed"] == 6


def test_a_function_runs_under_a_limit_on_memory(project):
    project.write("app.py", "answer = lambda message: message")
    project.config({"target": FUNCTION, "evals": [one()]})
    result = project.process("run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1_024_000_000,) * 2))
    assert result.code == 0, result.log


def test_the_log_is_bounded_however_much_a_function_prints(run):
    source = """
        def answer(message):
            print("word " * 10_000_000)
            for _ in range(50_000):
                print("word " * 200)
            return message
    """
    result = run(FUNCTION, source, one())
    assert result.code == 0
    assert len(result.log) < 1_010_000
    assert "the rest is left out" in result.log


def test_a_ban_passes_on_no_missing_value_and_sees_the_calls_in_the_reply(run):
    source = """
        CALLING = {"role": "assistant", "content": "ok", "tool_calls": [{"function": {"name": "cancel"}}]}
        ANSWERS = {
            "none": "None",
            "meant": {"reply": "None"},
            "name": {"reply": str(iter("a"))},
            "call": {"reply": CALLING, "tool_calls": []},
            "colours": {"reply": "for\\x1b[1mbidden"},
            "thinking": {"reply": "<think>forbidden", "tool_calls": ["search"]},
        }

        def answer(message):
            return ANSWERS[message]
    """
    evals = [{"id": name, "send": name, "assert": [BAN]} for name in ("none", "meant", "name", "colours", "thinking")]
    evals.append({"id": "call", "send": "call", "assert": [{"called_tool": "cancel", "not": True}]})
    assert run(FUNCTION, source, *evals, concurrency=1).dispositions == {
        "none": "infrastructure_failure",
        "meant": "passed",
        "name": "infrastructure_failure",
        "colours": "behavior_failure",
        "thinking": "infrastructure_failure",
        "call": "behavior_failure",
    }


@pytest.mark.parametrize(("listed", "code"), [({"id": 7}, 0), ({"id": 8}, 1)])
def test_a_call_in_the_reply_counts_unless_it_is_listed_too(run, listed, code):
    message = {"role": "assistant", "content": "ok", "tool_calls": [{"name": "cancel", "args": {"id": 7}}]}
    answer = {"reply": message, "tool_calls": [{"name": "cancel", "args": listed}]}
    source = f"def answer(message): return {answer!r}"
    assert run(FUNCTION, source, one("hi", {"max_tool_calls": 1})).code == code
