"""A failure on one row of a test's data does not excuse a failure on another."""

import pytest

from tests.external.test_pytest import ENV
from tests.repository import changes

pytestmark = pytest.mark.slow

LOOPS = """
    import dataclasses, json, random, pytest
    from app import TOPICS, ask
    @dataclasses.dataclass
    class Case:
        prompt: str
        actual_output: str
    class Metric:
        pass
    def load_topics(): return TOPICS
    ROWS = json.loads('[{"q": "bags"}, {"q": "wifi"}]')
    CASES = [Case(topic, actual_output=ask(topic)) for topic in TOPICS]
    METRICS = [Metric()]
    @pytest.fixture
    def topics(): return TOPICS
    @pytest.fixture
    def replies(): return [ask(topic) for topic in TOPICS]

    def test_literal():
        for topic in ["bags", "wifi"]: assert "policy" in ask(topic)
    def test_imported():
        for topic in TOPICS: assert "policy" in ask(topic)
    def test_loaded():
        for number, topic in enumerate(load_topics()): assert "policy" in ask(topic)
    def test_fixture(topics):
        for topic in topics: assert "policy" in ask(topic)
    def test_indexed():
        for i in range(len(ROWS)): assert "policy" in ask(ROWS[i]["q"])
    def test_zipped(replies):
        for topic, reply in zip(TOPICS, replies): assert "policy" in reply
    def test_objects():
        for case in CASES: assert "policy" in case.actual_output
    def test_subtests(subtests):
        for row in ROWS:
            with subtests.test(): assert "policy" in ask(row["q"])

    def test_no_rows_in_replies(replies):
        for reply in replies: assert "policy" in reply
    def test_no_rows_in_words():
        for word in ask("wifi").split(): assert word.isalpha()
    def test_no_rows_in_rounds():
        for round in range(100): assert random.random() < 0.8
    def test_no_rows_in_scores():
        for metric in METRICS:
            vars(metric)["reason"] = ask("wifi")
            assert False
"""
APP = """
    import os, random
    TOPICS = ["bags", "wifi"]
    def ask(topic): return f"{'sorry' if topic in os.environ['BAD'] else 'policy'} {random.random()}"
"""


def test_a_failure_in_a_loop_is_known_by_its_row_and_never_by_a_reply(project):
    def places(bad):
        attempts = project.run(env=ENV | {"BAD": bad}).attempts
        return {attempt["case"]["id"]: [check["id"] for check in attempt["checks"]] for attempt in attempts}

    project.write("app.py", APP)
    project.write("test_a.py", LOOPS)
    project.config({"evals": [{"id": "q", "pytest": "."}]})
    known, other = places("wifi"), places("bags")
    assert len(known) == 12
    assert places("wifi") == known
    assert {name for name in known if other[name] == known[name]} == {name for name in known if "no_rows" in name}


TABLES = {
    "loop": ({"pytest": "."}, "def test_it():\n    for row in ROWS: assert row[1] in row[0]"),
    "index": (
        {"pytest": "."},
        "@pytest.mark.parametrize('i', range(len(ROWS)))\ndef test_it(i): assert ROWS[i][1] in ROWS[i][0]",
    ),
    "junit": (
        {"junit": {"command": "pytest -q --junitxml=out.xml", "file": "out.xml"}},
        "@pytest.mark.parametrize('row', ROWS)\ndef test_it(row): assert row[1] in row[0]",
    ),
}


@pytest.mark.parametrize("table", TABLES)
def test_a_known_failure_follows_its_row_and_excuses_no_other(project, table):
    def run(rows, *flags):
        project.write("rows.json", rows)
        return project.run(*flags, env=ENV)

    suite, test = TABLES[table]
    project.write("test_a.py", f"import json, pytest\nROWS = json.load(open('rows.json'))\n{test}\ndef test_b(): pass")
    project.config({"evals": [{"id": "q", **suite}], "gate": {"mode": "regression", "false_alarm": 0.2}})
    run('[["wifi", "free"], ["bags", "bag"]]', "--repeats", 5, "--out", "base")
    assert run('[["bags", "bag"], ["wifi", "free"]]', "--baseline", "base").code == 0
    replaced = run('[["pets", "cat"], ["bags", "bag"]]', "--baseline", "base")
    assert replaced.code == 1
    assert "regressed" in changes(replaced).values()
