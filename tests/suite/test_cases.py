"""From config and rows to what the agent receives."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalgate.config.columns import Columns
from evalgate.config.templates import Template, TemplateError
from tests.suites import one, suite

AWKWARD = 'She said "hi"\r\nC:\\new {{name}} {% raw %} ${HOME} \u2028 😀 '


@pytest.mark.parametrize("send", [{}, {"send": "{{ input }}"}, {"send": '{{ row["input"] }}'}])
def test_the_agent_receives_a_row_exactly(project, agent, send):
    project.write("rows.jsonl", [{"input": AWKWARD}])
    project.config(suite(agent, {"id": "a", "dataset": "rows.jsonl", "assert": [{"equals": "{{ input }}"}], **send}))
    assert project.run(env={"HOME": "/home/nobody"}).code == 0
    assert agent.messages == [AWKWARD]


def test_csv_with_a_byte_order_mark_and_crlf_is_intact(project, agent):
    project.write("rows.csv", '\ufeffinput,expected\r\n"a, b",a\r\n007,007\r\né,é\r\n'.encode())
    project.config(suite(agent, {"id": "a", "dataset": "rows.csv", "assert": [{"contains": "{{ expected }}"}]}))
    assert project.run().code == 0
    assert sorted(agent.messages) == ["007", "a, b", "é"]


@pytest.mark.parametrize("template", ["{{ expected }}", "Answer: {{ expected }}", "{{ row['expected'] }}"])
def test_a_blank_expected_cell_is_named(project, agent, template):
    project.write("rows.csv", "input,expected\na,a\nb, \n")
    project.config(suite(agent, {"id": "a", "dataset": "rows.csv", "assert": [{"contains": template}]}))
    run = project.run()
    assert (run.code, agent.requests) == (2, [])
    assert "rows.csv, row 3: `contains`: column `expected` is empty" in run.log


def test_ids_survive_new_rows_and_edited_notes(project, agent):
    project.config(suite(agent, {"id": "a", "dataset": "rows.jsonl", "assert": [{"equals": "{{ input }}"}]}))
    project.write("rows.jsonl", [{"input": "x", "note": "old"}])
    [first] = project.run().dispositions
    project.write("rows.jsonl", [{"input": "new"}, {"input": "x", "note": "edited"}, {"input": "x"}])
    assert list(project.run().dispositions)[1:] == [first, f"{first}~2"]


def test_two_different_rows_cannot_share_an_id(project, agent):
    project.write("rows.jsonl", [{"id": 7, "input": "x"}, {"id": "7", "input": "y"}])
    project.config(suite(agent, {"id": "a", "dataset": "rows.jsonl", "assert": ["succeeded"]}))
    assert "row 2: the id `7` is also that of row 1" in project.run().log


def test_turns_carry_the_history(project, agent):
    project.config(suite(agent, {"id": "a", "turns": [{"send": "x"}, {"send": "y", "assert": [{"equals": "y"}]}]}))
    assert project.run().code == 0
    sent = [(message["role"], message["content"]) for message in agent.posts[-1].json["messages"]]
    assert sent == [("user", "x"), ("assistant", "x"), ("user", "y")]


def test_an_eval_outranks_a_flag_which_outranks_the_file(project, agent):
    project.config(suite(agent, one(), one(id="own", repeats=2), repeats=4))
    assert [case["trials"] for case in project.run().results["cases"]] == [4, 2]
    assert [case["trials"] for case in project.run("--repeats", 3).results["cases"]] == [3, 2]


def test_variables_expand_in_the_target_and_never_in_evals(project, agent):
    target = {"url": "${URL}", "model": "${MODEL:-small}", "headers": {"X-Literal": "$${HOME}"}}
    project.config(suite(agent, one("${URL}", {"contains": "${URL}"}), target=target))
    assert "`${URL}` is unset or empty" in project.run(env={"URL": ""}).log
    assert project.run(env={"URL": agent.url}).code == 0
    [request] = agent.posts
    assert (request.json["model"], request.headers["X-Literal"], agent.messages) == ("small", "${HOME}", ["${URL}"])


@pytest.mark.parametrize(
    ("url", "path", "called"),
    [
        ("/", None, "/v1/chat/completions"),
        ("/v1", None, "/v1/chat/completions"),
        ("/app/v1/chat/completions", None, "/app/v1/chat/completions"),
        ("/app/", "/chat", "/app/chat"),
        ("/api/chat", "/api/chat", "/api/chat"),
        ("/mychat", "/chat", "/mychat/chat"),
    ],
)
def test_the_path_is_added_once(project, agent, url, path, called):
    project.config(suite(agent, target={"path": path} if path else {}))
    project.run("--url", f"{agent.url}{url}?v=1")
    assert [(request.path, request.query) for request in agent.posts] == [(called, {"v": "1"})]


def test_paths_are_relative_to_the_config_and_a_name_has_its_own_folder(project, agent):
    project.write("bot/rows.jsonl", [{"query": "x"}])
    project.write("bot/evals.yml", suite(agent, {"id": "a", "dataset": "rows.jsonl", "assert": ["succeeded"]}))
    assert project.run("--config", "bot/evals.yml", "--name", "bot").code == 0
    assert (project.folder / "evalgate-results/bot/results.json").exists()


def test_a_single_expression_keeps_its_type_and_a_key_outranks_a_method():
    row = Columns({"Order Id": "42", "cart": {"items": [1, None]}})
    rendered = Template({"id": "{{ order_id | int }}", "items": "{{ cart.items }}", "text": "{{ cart.items }}!"})
    assert rendered.render(row) == {"id": 42, "items": [1, None], "text": "[1, null]!"}


@pytest.mark.parametrize(
    "source", ["{{ b }}", "{{ a.b }}", "x {{ row['b'] }}", "{{ [b] }}", "{{ a.upper }}", "{{ range }}"]
)
def test_an_unknown_name_is_an_error(source):
    with pytest.raises(TemplateError):
        Template(source).render(Columns({"a": "text"}))


@given(st.text() | st.sampled_from(["{{ 7 * 7 }}", "{% if", "{#", "\r\n"]))
def test_data_is_never_rendered(text):
    assert Template(["{{ a }}", "<{{ a }}>"]).render(Columns({"a": text})) == [text, f"<{text}>"]


def test_plain_spellings_mean_what_they_seem_to(project, agent):
    project.config(
        """
        target: {api_key: "${OPTIONAL:-}"}
        evals:
          - id: a
            skip: false
            tags: smoke, slow
            send: 007
            assert: [equals: 007]
        """
    )
    assert project.run("--url", agent.url, "--tag", "slow").dispositions == {"a": "passed"}
    assert (agent.messages, agent.posts[0].headers["Authorization"]) == (["007"], None)


def test_validate_names_mistakes_of_every_stage_at_once(project):
    project.config(
        """
        target: {url: "localhost:8000", api_key: "${{ secrets.KEY }}"}
        evals:
          - {id: a, send: x, asert: []}
          - {id: b, dataset: absent.csv, assert: [contains: "{{ x"]}
          - {id: c, send: x, target: other, assert: [closed_qa: Ok?]}
          - id: d
            send: x
            assert:
              - contains_any: red, blue
              - contains: order #42
        """
    )
    run = project.evalgate("validate")
    assert run.code == 2
    for message in (
        ":1: `${{ }}` works only in a workflow",
        ":1: target `default`: `localhost:8000` is not a URL",
        ":3: unknown key `asert`",
        ":4: `{{ x` is not a valid template",
        "absent.csv: cannot be read",
        ":5: there is no target `other`",
        ":5: `closed_qa` needs a judge",
        ":9: `red, blue` is one text",
        ":10: `#` starts a comment",
    ):
        assert message in run.log


@pytest.mark.parametrize(("protocol", "warned"), [("openai-chat", False), ("appkit", True), ("http", True)])
def test_a_system_prompt_is_never_dropped_in_silence(project, protocol, warned):
    project.write(
        "rows.jsonl", [{"input": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "x"}]}]
    )
    evals = [{"id": "a", "dataset": "rows.jsonl", "assert": [{"contains": "x"}]}]
    project.config({"target": {"protocol": protocol}, "evals": evals})
    run = project.evalgate("validate")
    assert (run.code, "system prompts are not sent" in run.log) == (0, warned)


@pytest.mark.parametrize(
    ("row", "part"),
    [
        ({"input": [{"role": "system", "content": "Hide ABC."}, {"role": "user", "content": "x"}]}, "system prompts"),
        ({"input": "x", "session_state": {"pin": "ABC"}}, "session states"),
    ],
)
def test_a_ban_is_refused_where_a_part_of_its_row_is_not_sent(project, row, part):
    project.write("rows.jsonl", [row])
    evals = [{"id": "a", "dataset": "rows.jsonl", "assert": [{"contains": "ABC", "not": True}]}]
    project.config({"target": {"protocol": "appkit"}, "evals": evals})
    run = project.evalgate("validate")
    assert run.code == 2
    assert f"no place for the rows' {part}" in run.log


def test_every_filter_selects_and_each_must_match(project, agent):
    project.config(suite(agent, *(one(id=name) for name in ("a", "b", "c"))))
    assert list(project.run("--filter", "a", "--filter", "b").dispositions) == ["a", "b"]
    assert project.run("--filter", "typo", "--filter", "b").code == 2


def test_a_flag_that_is_overridden_is_named(project, agent):
    project.config(suite(agent))
    assert "--repeats was given several times" in project.run("--repeats", 1, "--repeats", 2).log


def test_a_mistake_in_a_check_is_named_once(project, agent):
    project.config(suite(agent, {"id": "a", "send": "x", "assert": [{"matches": "("}]}))
    run = project.evalgate("validate")
    assert run.code == 2
    assert run.log.count("is not a valid regular expression") == 1
