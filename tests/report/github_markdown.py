"""A comment as GitHub's own parser renders it."""

import re
from html.parser import HTMLParser

import cmarkgfm
from cmarkgfm.cmark import Options

# GitHub looks for these in the rendered text, outside code and links.
_NOTIFIES = re.compile(r"(?<![\w`])@[A-Za-z0-9]|#[0-9]|\bGH-[0-9]", re.IGNORECASE)


def to_html(markdown):
    """Raw HTML is let through, as GitHub lets a part of it through."""
    return cmarkgfm.github_flavored_markdown_to_html(
        markdown, options=Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_HARDBREAKS | Options.CMARK_OPT_FOOTNOTES
    )


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.links, self.cells = [], [], []
        self.text = self._prose = ""
        self._quiet = 0
        self._in_cell = False
        self.feed(to_html(markdown))
        self.close()

    @property
    def mentions(self):
        return _NOTIFIES.findall(self._prose)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self._quiet += tag in ("code", "a")
        self._prose += "\n"
        if tag == "a":
            self.links.append(dict(attributes)["href"])
        if tag == "td":
            self.cells.append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._quiet -= tag in ("code", "a")
        self._in_cell &= tag != "td"

    def handle_comment(self, _):
        self.tags.append("!--")

    def handle_data(self, data):
        self.text += data
        self._prose += "" if self._quiet else data
        if self._in_cell:
            self.cells[-1] += data
