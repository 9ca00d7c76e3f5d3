"""Whatever an agent says stays text, by the judgement of GitHub's own parser."""

from urllib.parse import unquote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from evalgate.report import markdown
from tests.report.github_markdown import Rendered

PIECES = [
    *"\\`*_~|[]()<>!#@&$:-+=.\"' \n\r\ta1é😀\u2028",
    *("```", "~~~", "---", "1. ", "12) ", "> ", "    ", "\\|", "**", "__", "[^1]", "[ ] ", "[x]: /y", "&amp;", "&#64;"),
    *("@octocat", "#12", "GH-12", "a@example.com", "www.example.com", "https://example.com", "mailto:a@example.com"),
    *("![x](https://example.com/x.png)", "[x](y)", "<img src=x>", "<!--", "</td>", "</details>", "<https://a.example>"),
]
hostile = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
TABLE = {"table", "thead", "tbody", "tr", "th", "td"}


def letters(text):
    """What a reader sees, but for spacing and the backticks that mark code."""
    return "".join(text.replace("\u200b", "").replace("`", "").split())


def in_a_cell(written):
    page = Rendered(f"| a | b |\n|--|--|\n| {written} | end |\n")
    assert page.cells[1:] == ["end"]
    assert set(page.tags) <= TABLE | {"code"}
    assert not page.mentions
    return page.cells[0]


@given(hostile.filter(str.strip))
@example("a\\|b")
def test_code_stays_in_its_cell(text):
    assert in_a_cell(markdown.code(text)).strip() == " ".join(text.split())


@given(hostile)
def test_prose_stays_in_its_cell(text):
    assert letters(in_a_cell(markdown.prose(text))).replace("–", "") == letters(text)


@pytest.mark.parametrize(
    ("frame", "tags"), [("{}", {"p"}), ("### a: {}", {"h3"}), ("- {}", {"ul", "li"}), ("> {}", {"blockquote", "p"})]
)
@given(text=hostile)
@example(text="1. first")
@example(text="12) twelfth")
@example(text="1.")
@example(text="_www.example.com")
@example(text="a `b|c` d")
def test_prose_makes_no_markup_of_its_own(frame, tags, text):
    page = Rendered(frame.format(markdown.prose(text)))
    assert set(page.tags) <= tags | {"code"}
    assert not page.mentions
    assert letters(page.text).replace("–", "").endswith(letters(text))


@given(hostile)
def test_a_block_cannot_be_closed_from_inside(text):
    page = Rendered(f"{markdown.block(text, 'sh')}\n\nafter")
    assert page.tags == ["pre", "code", "p"]
    assert page.text.split() == [*text.split(), "after"]


@given(path=hostile, label=hostile)
def test_a_link_leads_only_where_it_was_meant_to(path, label):
    page = Rendered(markdown.link(f"https://example.com/{path}", f"see {label}"))
    assert set(page.tags) <= {"p", "a", "code"}
    assert [unquote(link) for link in page.links] == [f"https://example.com/{path}"]


@pytest.mark.parametrize("url", ["javascript:alert(1)", "data:text/html,x", "//example.com", "", None])
def test_only_web_addresses_become_links(url):
    page = Rendered(markdown.link(url, "label"))
    assert (page.links, page.text.strip()) == ([], "label")
