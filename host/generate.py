"""Writes the host action's `action.yml` from the container's: `python host/generate.py`."""

from pathlib import Path

HERE = Path(__file__).parent


def text() -> str:
    _, _, *shared = (HERE.parent / "action.yml").read_text("utf-8").partition("\nruns:\n")[0].splitlines()
    head = [
        "# Generated from ../action.yml by generate.py.",
        "name: evalgate on the runner",
        "description: Gate pull requests on AI-agent evals, with the job's own tools and packages.",
    ]
    return "\n".join([*head, *shared, "", "runs:", "  using: node24", "  main: main.mjs", ""])


if __name__ == "__main__":
    (HERE / "action.yml").write_text(text(), "utf-8")
