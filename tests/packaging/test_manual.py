"""The manual's links lead somewhere, and the messages that it quotes are the product's."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])


def prose(page):
    return re.sub(r"^( *)```.*?^\1```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    found = re.findall(r'\]\(([^)\s]+)\)|src="([^"]+)"', text)
    return [link for link in map("".join, found) if not re.match(r"\w+:", link)]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    name, _, anchor = link.partition("#")
    goal = page.parent / name if name else page
    return goal.exists() and (not anchor or anchor in anchors(goal))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in links(ROOT / "README.md")}
    assert set(PAGES) - listed == {ROOT / "README.md"}


def test_the_readme_the_tutorial_and_the_guides_stay_short():
    pages = [ROOT / "README.md", ROOT / "docs/tutorial.md", *(ROOT / "docs/guides").glob("*.md")]

    assert sum(len(page.read_text("utf-8").split()) for page in pages) <= 8000


def texts_in(module):
    """Its strings, without docstrings."""
    nodes = list(ast.walk(ast.parse(module.read_text("utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    return [value for value in constants if isinstance(value, str)]


def test_every_message_under_troubleshooting_is_in_the_source():
    rows = re.findall(r"^\| (?!Message )(.*?) \|", prose(ROOT / "docs/reference/troubleshooting.md"), re.MULTILINE)
    source = "\n".join(text for module in (ROOT / "evalgate").rglob("*.py") for text in texts_in(module))

    assert len(rows) > 10
    assert [row for row in rows if row.strip("`") not in source] == []
