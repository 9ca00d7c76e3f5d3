"""The files through which evalgate and the plugin talk, and which other files are the team's."""

from __future__ import annotations

import json
import os
from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_NOT_THE_TEAMS = (_FOLDER + os.sep, os.path.dirname(os.__file__) + os.sep)


def read_order() -> Any:
    with open(os.path.join(_FOLDER, "order.json"), encoding="utf-8") as file:
        return json.load(file)


def write_event(**event: Any) -> None:
    # In one write, since xdist's workers share the file.
    with open(os.path.join(_FOLDER, "events.jsonl"), "ab", buffering=0) as file:
        file.write(json.dumps(event).encode() + b"\n")


def is_teams(path: str) -> bool:
    """Whether a file of code is neither Python's, nor an installed package's, nor ours."""
    is_installed = "site-packages" in path or "dist-packages" in path
    return path.endswith(".py") and not is_installed and not path.startswith(_NOT_THE_TEAMS)
