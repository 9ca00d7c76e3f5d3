"""A large run keeps every failure, stays under 10 MB, and says what it left out."""

import re

from hypothesis import given
from hypothesis import strategies as st

from evalgate import pipeline
from evalgate.base.manifest import PlannedEval
from evalgate.report.html.markup import line, size
from evalgate.report.html.page import render_html
from tests.report.dom import having, parsed, rows, text
from tests.report.records import check, stored, turn

COSTLY = '"&😀<'  # each takes four or five bytes in the page


def drawn(folder, cases, answer, **options):
    html = "".join(render_html(pipeline.build_report(stored(folder, cases, answer, **options))))
    assert size(html) < 10_000_000
    return html


def test_long_replies_keep_both_ends(tmp_path):
    failure = {"turns": [turn(f"First {COSTLY * 50_000} last")], "checks": [check(False)]}
    replies = having(parsed(drawn(tmp_path, 30, lambda _: failure)), "agent")
    assert len(replies) == 30
    assert all(re.fullmatch(r"First .* characters left out .* last", text(reply)) for reply in replies)


def test_a_large_eval_crowds_out_neither_the_last_failure_nor_a_small_eval(tmp_path):
    def plan(name, numbers):
        cases = {f"faq/{number}": "c" for number in numbers}
        return PlannedEval(id=name, file="evalgate.yml", line=1, targets=("default",), repeats=1, cases=cases)

    evals = [plan("large", range(1999)), plan("small", [1999])]
    html = drawn(tmp_path, 2000, lambda number: {"turns": [turn("4")], "checks": [check(number != 1998)]}, evals=evals)
    listed = rows(parsed(html))
    assert next(iter(listed)) == "faq/1998"
    assert having(listed["faq/1998"], "replay")
    assert having(listed["faq/1999"], "replay")
    assert f"{2000 - len(listed):,} cases that passed or skipped" in html


def test_attempts_that_do_not_fit_are_counted(tmp_path):
    attempts = [{"trial": trial, "turns": [turn("4")], "checks": [check(trial > 1)]} for trial in range(1, 301)]
    page = parsed(drawn(tmp_path, 1, lambda _: attempts))
    shown = text(page).count("record ")
    assert f"{300 - shown} more of its attempts are only in the records" in text(page)


@given(st.text(COSTLY + "a \n\ud800"), st.integers(0, 60))
def test_a_line_keeps_to_its_bytes(words, most):
    assert size(line(words, most)) <= most
