"""The log. Every line passes through here, so that it is redacted and can command no runner or terminal."""

import os
import re
from typing import TextIO

from evalgate.base import limits
from evalgate.base.redaction import Redactor

_LINE_BREAK = re.compile(r"\r\n?|\n")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COMMAND_START = re.compile(r"^(\s*):(?=:)")


def inert(line: str) -> str:
    """One line with no escape sequence, and neither form of a workflow command."""
    line = _CONTROL.sub("\ufffd", line).replace("##[", "## [")
    return _COMMAND_START.sub(r"\1: ", line)


class Console:
    def __init__(self, stream: TextIO, redactor: Redactor) -> None:
        self.stream = stream
        self.redactor = redactor
        self._room = limits.PRINTED_CHARACTERS

    def say(self, text: str = "", colour: str | None = None) -> None:
        """`colour` is an ANSI code, used on a terminal only."""
        lines = _LINE_BREAK.split(self.redactor.error_text(text))
        shown = "\n".join(map(inert, lines))
        if colour and self.stream.isatty():
            shown = f"\x1b[1;{colour}m{shown}\x1b[0m"
        try:
            print(shown, file=self.stream, flush=True)
        except OSError:  # a reader that left, as `head` does, or a full disk: neither changes the verdict
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())

    def relay(self, text: str) -> None:
        """Shows what the team's code printed, until the log has had its fill of that."""
        if self._room <= 0:
            return
        text = self.redactor.text(text)  # first, or the cut could leave half a secret
        self.say(text[: self._room])
        self._room -= len(text) + 1
        if self._room <= 0:
            self.say(f"Your code printed over {limits.PRINTED_CHARACTERS:,} characters, and the rest is left out.")

    def warn(self, text: str) -> None:
        self.say(f"warning: {text}")

    def error(self, text: str) -> None:
        self.say(f"error: {text}")

    def hide(self, secret: str) -> None:
        """Register a token that evalgate came to hold."""
        self.redactor.add(secret)
