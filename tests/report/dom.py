"""Enough of a DOM to ask a page what it says, without a browser."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

_EMPTY = {"meta", "input"}


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, {name: value or "" for name, value in attributes})
        if tag in _EMPTY:
            self.tree.end(tag)

    def handle_endtag(self, tag):
        assert self.tree.end(tag).tag == tag

    def handle_data(self, data):
        self.tree.data(data)


def parsed(html):
    parser = _Parser()
    parser.feed(html)
    return parser.tree.close()


def text(element):
    return " ".join(" ".join(element.itertext()).split())


def having(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def rows(page):
    """The grid's rows by case id, in order."""
    return {row.find(".//code").text: row for group in having(page, "group") for row in group}


def section(page, title):
    return page.find(f".//section[@id='{title}']")
