"""`evalgate init`."""

from pathlib import Path

from evalgate.base.console import Console
from evalgate.base.errors import UsageError, writing

_STARTER = Path(__file__).parent
_FILES = {"evalgate.yml": "evalgate.yml", "workflow.yml": ".github/workflows/evals.yml"}


def write_starter(folder: Path, console: Console) -> None:
    """Writes the files that are missing, and never replaces one."""
    if all((folder / name).exists() for name in _FILES.values()):
        raise UsageError(f"{' and '.join(_FILES.values())} already exist. Remove the one that you want anew.")
    for source, name in _FILES.items():
        path = folder / name
        if path.exists():
            console.say(f"Kept {name}, which already exists.")
            continue
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes((_STARTER / source).read_bytes())
        console.say(f"Wrote {name}.")
    console.say("Try it with `evalgate run --url URL`. Then make the status `evalgate` required on your base branch.")
