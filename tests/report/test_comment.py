"""`summary.md` within GitHub's limits, and from users' own templates."""

import re
from dataclasses import fields, is_dataclass
from pathlib import Path
from xml.etree import ElementTree

import pytest

from evalgate import pipeline
from evalgate.report.comment import render_comment
from evalgate.report.comment_view import CommentView, comment_view
from evalgate.report.html.page import render_html
from tests.fakes.agent import completion
from tests.fakes.server import Response
from tests.report import pull_requests
from tests.report.dom import having, parsed
from tests.report.github_markdown import Rendered
from tests.report.pull_requests import PULL_REQUESTS, SNAPSHOTS
from tests.report.records import check, stored, turn
from tests.run.test_outages import in_turn
from tests.suites import suite

COMMENT_CHARACTERS = 65_536  # a step summary may hold 1 MiB, so what fits here fits there
REPORT_URL = "https://github.example.com/acme/shop/actions/runs/1/artifacts/2"
NOISY = ("| `` ` @octocat #12 😀 <img src=x> " * 200)[:5000]
DOCS = Path(__file__).parents[2] / "docs" / "reference" / "comment.md"


def comment_on(folder, passes):
    def answer(number):
        checks = [check(passes(number), expected=NOISY[:300], reason=NOISY[:300])] * 3
        return {"turns": [turn(NOISY, message=NOISY[:300])], "checks": checks}

    store = stored(folder, 2000, answer, report_url=REPORT_URL)
    text = render_comment(pipeline.build_report(store))
    assert len(text.encode()) < COMMENT_CHARACTERS
    page = Rendered(text)
    assert not page.mentions
    assert "img" not in page.tags
    assert {link.partition("#")[0] for link in page.links} == {REPORT_URL}
    return page


def test_the_last_of_2000_cases_fails_and_comes_first(tmp_path):
    page = comment_on(tmp_path, passes=lambda number: number < 1999)
    assert page.cells[0].startswith("faq/1999")
    assert "more are in" not in page.text


def test_2000_failures_are_trimmed_and_counted(tmp_path):
    page = comment_on(tmp_path, passes=lambda number: False)
    shown = {link for link in page.links if "#" in link}
    assert page.cells[0].startswith("2,000 cases, such as faq/0")
    assert f"{2000 - len(shown):,} more are in the report" in page.text


@pytest.mark.parametrize("name", PULL_REQUESTS)
def test_the_whole_comment(project, name):
    assert pull_requests.comment_on(name, project) == (SNAPSHOTS / f"{name}.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["a](https://evil.example) ", "!`|`[x]\\", "@octocat #12 <img src=x>", "é😀 " * 90])
def test_a_cases_link_leads_only_to_its_row(tmp_path, name):
    answer = {"turns": [turn("5")], "checks": [check(False)]}
    report = pipeline.build_report(stored(tmp_path, 2, lambda _: answer, ids=name + "{}", report_url=REPORT_URL))
    page = Rendered(render_comment(report))
    anchors = {each.get("id") for each in having(parsed("".join(render_html(report))), "replay")}
    assert set(page.links) == {REPORT_URL, *(f"{REPORT_URL}#{anchor}" for anchor in anchors)}
    assert (len(anchors), page.mentions, "img" in page.tags) == (2, [], False)


def test_a_macro_in_a_users_template_is_escaped_once(templated):
    run = templated("{% macro bold(text) %}**{{ text }}**{% endmacro %}{{ bold(failures[0].misses[0].got) }}")
    page = Rendered(run.summary)
    assert (page.tags, page.text.replace("\u200b", "").strip()) == (["p", "strong"], "5 @octocat | <b>")


@pytest.fixture
def templated(project, agent):
    def run(template):
        project.write("comment.jinja", template)
        evals = [{"id": "sum", "send": "5 @octocat | <b>", "assert": [{"equals": "4"}]}]
        project.config({"target": {"url": agent.url}, "evals": evals, "report": {"template": "comment.jinja"}})
        return project.run()

    return run


def test_a_users_template_replaces_ours_and_is_escaped_too(templated, project):
    run = templated("**{{ verdict }}** {{ failures[0].misses[0].got }}")
    page = Rendered(run.summary)
    assert (run.code, page.tags, page.mentions) == (1, ["p", "strong"], [])
    assert page.text.replace("\u200b", "").strip() == "failed 5 @octocat | <b>"

    drawn = run.summary
    (project.folder / "comment.jinja").unlink()
    assert project.evalgate("report", run.out).summary == drawn


@pytest.mark.parametrize(
    ("template", "problem"),
    [("a\n{% if %}", "comment.jinja:2"), ("{{ verdikt }}", "Did you mean `verdict`?"), ("{{ verdict | cod }}", "cod")],
)
def test_a_template_that_cannot_work_is_refused_before_any_call(templated, agent, template, problem):
    run = templated(template)
    assert (run.code, agent.posts) == (2, [])
    assert problem in run.log


@pytest.mark.parametrize(
    "template",
    ["{{ failures[7].id }}", "{{ counts.__class__.__mro__ }}", "{% for _ in range(9999) %}7 bytes{% endfor %}"],
)
def test_a_template_that_fails_later_costs_only_a_note(templated, template):
    run = templated(template)
    assert run.code == 1
    assert "evalgate failed" in run.summary
    assert "`report.template` could not be used" in run.summary


def test_the_manual_lists_every_name_that_a_template_sees():
    assert {field.name for field in fields(CommentView)} <= set(re.findall(r"`(\w+)`", DOCS.read_text("utf-8")))


def attribute_names(value):
    if isinstance(value, list | tuple):
        for item in value:
            yield from attribute_names(item)
    elif is_dataclass(value):
        for name in dir(value):
            if not name.startswith("_"):
                yield name
                yield from attribute_names(getattr(value, name))


@pytest.mark.parametrize("name", ["two-causes", "outage", "three-targets"])
def test_the_manual_lists_every_attribute_that_a_template_sees(project, name):
    view = comment_view(pull_requests.as_on_a_pull_request(PULL_REQUESTS[name](project).out), rows=100)
    assert set(attribute_names(view)) <= set(re.findall(r"`(\w+)`", DOCS.read_text("utf-8")))


def test_the_manuals_example_template_works(templated):
    run = templated(re.search(r"```jinja\n(.*?)```", DOCS.read_text("utf-8"), re.DOTALL)[1])
    assert "could not be used" not in run.summary
    assert Rendered(run.summary).cells[0] == "sum"


def test_an_empty_reply_shows_why_the_model_stopped(project, agent):
    agent.reply = lambda _: completion("", finish_reason="length")
    project.config(suite(agent))
    assert "the model stopped early: length" in project.run().summary


def test_retries_are_counted(project, agent):
    agent.reply = in_turn(Response("slow", 504), Response("slow", 504), "4")
    project.config(suite(agent))
    run = project.run()
    assert (run.code, "2 retries" in run.summary, "2 retries" in run.log) == (0, True, True)


def test_junits_gate_case_has_a_time(project, agent):
    project.config(suite(agent, gate={"thresholds": {"total_tokens": 1}}))
    cases = ElementTree.fromstring(project.run().file("junit.xml")).iter("testcase")
    assert [(case.get("name"), "time" in case.attrib) for case in cases] == [("one", True), ("gate", True)]
