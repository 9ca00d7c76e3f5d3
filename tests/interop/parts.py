"""Where the heavier parts are. A missing one fails its test; nothing here skips."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]


def installed(path):
    part = ROOT / ".interop" / path
    assert part.exists(), f"{part} is missing; `make test-interop` installs it"
    return part


def shared(path):
    """Public data and the reference agent, which are not part of this repository."""
    part = Path(os.environ.get("EVALGATE_SHARED", ROOT.parent / "shared")) / path
    assert part.exists(), f"{part} is missing; set EVALGATE_SHARED to the folder that holds data/ and bench/"
    return part.resolve()
