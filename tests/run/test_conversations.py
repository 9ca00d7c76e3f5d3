"""`history`, `simulate`, `setup` and `teardown`."""

import json
import time

import pytest

from tests.fakes.agent import Agent, completion
from tests.fakes.server import Response

HISTORY = [{"role": "user", "content": "Order 42 broke."}, {"role": "assistant", "content": "Shall I refund it?"}]
CHECK = {"assert": [{"contains": "yes"}]}


@pytest.mark.parametrize("protocol", ["openai-chat", "openai-responses", "anthropic", "ag-ui", "ai-sdk", "langgraph"])
def test_history_stands_before_the_first_turn(project, serve, protocol):
    server = serve(lambda _: Response(status=400))
    project.write("rows.csv", 'input,earlier\nyes,"{}"'.format(json.dumps(HISTORY).replace('"', '""')))
    evals = [{"id": "a", "dataset": "rows.csv", "history": "{{ earlier }}", **CHECK}]
    target = {"protocol": protocol, "ready_timeout": 0} | ({"agent": "a"} if protocol == "langgraph" else {})
    project.config({"target": target, "evals": evals, "retries": 0})
    project.run("--url", server.url)
    sent = json.dumps(server.posts[0].json)
    assert sent.index("Order 42") < sent.index('"assistant"') < sent.index('"yes"')
    assert "Shall I refund it?" in sent


@pytest.mark.parametrize(
    "target", [{"protocol": "a2a"}, {"protocol": "http", "body": {"q": "{{ message }}"}, "reply": "$.a"}]
)
def test_history_is_refused_where_it_would_not_be_sent(project, agent, target):
    project.config({"target": target, "evals": [{"id": "a", "send": "yes", "history": HISTORY, **CHECK}]})
    run = project.run("--url", agent.url)
    assert (run.code, "`turns` instead" in run.log) == (2, True)


def test_a_stored_answer_does_not_serve_another_history(project, agent):
    for history, flags, code in (
        (HISTORY, ("--url", agent.url), 0),
        (HISTORY[:1], ("--regrade", "evalgate-results"), 3),
    ):
        project.config({"evals": [{"id": "a", "send": "yes", "history": history, **CHECK}]})
        assert project.run(*flags).code == code


@pytest.fixture
def model(closing):
    """As the user it answers from `script`, and as the judge it looks for a refund."""

    def reply(material):
        if "answer_to_grade" in material:
            return json.dumps({"choice": "yes" if "refund" in material else "no"})
        said = model.script[len(json.loads(material)["conversation"]) - 1]
        return said if isinstance(said, Response) else json.dumps({"done": said is None, "message": said})

    model = closing(Agent(reply))
    return model


def simulate(project, agent, model, *script, flags=()):
    model.script = script
    simulated = {
        "simulate": {"goal": "Get the money back", "max_turns": 3},
        "assert": [{"contains": "hi", "not": True, "scope": "turn"}],
    }
    judge = {"url": model.url, "price": {"input_per_mtok": 1000, "output_per_mtok": 1000}}
    project.config({"evals": [{"id": "a", "send": "hi", **simulated}], "judge": judge, "retries": 0})
    return project.run(*(flags or ("--url", agent.url)))


def test_the_simulated_user_stops_at_the_goal_and_its_cost_stands_apart(project, agent, model):
    run = simulate(project, agent, model, "a refund, please", None)
    assert (run.code, agent.messages) == (0, ["hi", "a refund, please"])
    spent = run.results["spent"]["head"]
    assert (spent["agent_tokens"], spent["judge_tokens"], spent["simulated_user_tokens"]) == (30, 15, 30)
    assert "simulated user: 30 tokens" in run.summary
    again = simulate(project, agent, model, flags=("--regrade", "evalgate-results"))
    assert (again.code, len(again.attempts[0]["turns"]), len(agent.messages)) == (0, 2, 2)


def test_a_goal_that_is_not_reached_fails_whatever_the_user_says(project, agent, model):
    for script, turns in ((("a", "b", "c"), 3), (("a", None), 2)):
        (attempt,) = simulate(project, agent, model, *script).attempts
        assert (len(attempt["turns"]), [(each["name"], each["passed"]) for each in attempt["checks"]]) == (
            turns,
            [("contains", True), ("goal", False)],
        )


@pytest.mark.parametrize("failure", [Response(status=400), completion("I would rather not")])
def test_a_simulated_user_that_fails_is_infrastructure_also_when_graded_again(project, agent, model, failure):
    run = simulate(project, agent, model, "a refund, please", failure)
    assert (run.code, "the simulated user failed" in run.summary) == (3, True)
    assert simulate(project, agent, model, flags=("--regrade", "evalgate-results")).code == 3


def test_python_can_simulate_too(project, agent, model):
    project.write(
        "evals/a.eval.py",
        """
        from evalgate import case

        @case(history=[{"role": "assistant", "content": "Welcome"}])
        async def a(t):
            await t.send("hi")
            await t.simulate("Get the money back", max_turns=2)
    """,
    )
    model.script = [None, "a refund"]  # the history is an entry of the conversation too
    project.config({"judge": {"url": model.url}})
    assert (project.run("--url", agent.url).code, agent.messages) == (0, ["hi", "a refund"])


HOOKS = """
    import os
    def note(what): print(what, file=open("log", "a"))
    def up(row):
        note(f"up-{row['input']}")
        assert row["input"] != "no-setup"
    def looks(t): return not note("check")
    async def down(row):
        note("down")
        assert row["input"] != "no-teardown"
"""


@pytest.mark.parametrize(
    ("message", "code", "log"),
    [("yes", 0, ["check"]), ("slow", 3, []), ("no-setup", 3, []), ("no-teardown", 3, ["check"])],
)
def test_teardown_runs_after_the_checks_whatever_came_of_the_try(project, agent, message, code, log):
    agent.reply = lambda said: time.sleep(1.5 * (said == "slow")) or said
    project.write("hooks.py", HOOKS)
    project.write("rows.jsonl", [{"input": message}])
    own = {"setup": "hooks.py:up", "teardown": "hooks.py:down", "assert": [{"python": "hooks.py:looks"}]}
    project.config({"evals": [{"id": "a", "dataset": "rows.jsonl", **own}], "retries": 0})
    run = project.run("--url", agent.url, "--timeout", 0.5 if message == "slow" else 20)
    assert (run.code, (project.folder / "log").read_text().split()) == (code, [f"up-{message}", *log, "down"])
    assert bool(agent.messages) == (message != "no-setup")


def test_a_check_of_what_the_teardown_removes_is_never_run_on_a_stored_conversation(project, agent, closing):
    judge = closing(Agent(lambda _: Response(status=400)))
    agent.reply = lambda said: project.write("dirt", "") and said
    project.write(
        "hooks.py", "import os\ndef clean(t): return not os.path.exists('dirt')\ndef down(): os.remove('dirt')"
    )
    own = {"id": "a", "send": "hi", "teardown": "hooks.py:down", "assert": ["relevant", {"python": "hooks.py:clean"}]}
    project.config({"target": {"url": agent.url}, "evals": [own], "judge": {"url": judge.url}})
    assert project.run().code == 1
    judge.reply = lambda _: '{"choice": "yes"}'
    assert (project.run("--resume").code, project.run("--regrade", "evalgate-results").code) == (1, 3)


def test_a_setup_that_yields_is_refused(project):
    project.write("hooks.py", "def up(): yield")
    project.config({"evals": [{"id": "a", "send": "yes", "setup": "hooks.py:up", **CHECK}]})
    assert "has a `yield`" in project.evalgate("validate").log


def test_a_ban_holds_for_each_turn_of_a_simulated_conversation(project, agent, model):
    model.script = ("a refund, please", None)
    talk = {"id": "a", "send": "hi", "simulate": {"goal": "A refund"}, "assert": [{"contains": "hi", "not": True}]}
    project.config({"evals": [talk], "judge": {"url": model.url}})
    assert project.run("--url", agent.url).code == 1
