"""`evalgate init`."""

from pathlib import Path

from evalgate.base.console import Console
from evalgate.base.errors import UsageError, writing
from evalgate.starter.origin import checked_action, installed_action

_STARTER = Path(__file__).parent
_FILES = {"evalgate.yml": "evalgate.yml", "workflow.yml": ".github/workflows/evals.yml"}
_PLACEHOLDER = "org/evalgate@v1"
_REPLACE = "Replace `org/evalgate` with the GitHub repository that holds evalgate"


def write_starter(folder: Path, action: str | None, console: Console) -> None:
    """Writes the files that are missing, and never replaces one."""
    action = installed_action() if action is None else checked_action(action)
    if all((folder / name).exists() for name in _FILES.values()):
        raise UsageError(f"{' and '.join(_FILES.values())} already exist. Remove the one that you want anew.")
    for source, name in _FILES.items():
        path = folder / name
        if path.exists():
            console.say(f"Kept {name}, which already exists.")
            continue
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            text = (_STARTER / source).read_text("utf-8")
            path.write_text(text.replace(_PLACEHOLDER, action or f"{_PLACEHOLDER} # {_REPLACE}"), "utf-8")
        console.say(f"Wrote {name}.")
        if _PLACEHOLDER in text and not action:
            console.warn(f"{name} cannot run yet. {_REPLACE}, or remove the file and pass `--action OWNER/REPOSITORY`.")
    console.say("Try it with `evalgate run --url URL`. Then make the status `evalgate` required on your base branch.")
