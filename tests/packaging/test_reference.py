"""The reference names all that the code declares, and its tables name nothing else."""

import contextlib
import io
import json
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from evalgate.cli import main

ROOT = Path(__file__).parents[2]
SECTIONS = ("reference", "foundry", "databricks")
TEXT = "\n".join(page.read_text("utf-8") for section in SECTIONS for page in (ROOT / "docs" / section).glob("*.md"))
ACTION = YAML(typ="safe").load(ROOT / "action.yml")


def config_keys(schema):
    """Checks and their modifiers are keys too."""
    keys = set()
    if isinstance(schema, dict):
        keys.update(schema.get("properties", {}))
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            keys |= config_keys(part)
    return keys


def help_text(*words):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([*words, "--help"])
    return text.getvalue()


def flags():
    commands = re.findall(r"^    (\w+)", help_text(), re.MULTILINE)
    assert "run" in commands
    return {flag for command in commands for flag in re.findall(r"^  --([\w-]+)", help_text(command), re.MULTILINE)}


def first_column(page_text, heading):
    """The names in the tables whose first column has this heading."""
    tables = re.findall(rf"^\| {heading} \|.*\n\|[-:|]+\n((?:\|.*\n)+)", page_text, re.MULTILINE)
    cells = re.findall(r"^\| (`.*?) \|", "".join(tables), re.MULTILINE)
    return {name for cell in cells for name in re.findall(r"`-*([\w-]+)[^`]*`", cell)}


KEYS = config_keys(json.loads((ROOT / "schemas/evalgate.schema.json").read_text("utf-8")))
DECLARED = {"keys": KEYS, "flags": flags(), "inputs": set(ACTION["inputs"]), "outputs": set(ACTION["outputs"])}


@pytest.mark.parametrize("kind", DECLARED)
def test_it_names_all_that_is_declared(kind):
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", TEXT, re.DOTALL))
    named = set(re.findall(r"\w[\w-]*", code))

    assert DECLARED[kind] - named == set()


@pytest.mark.parametrize(
    ("heading", "kind", "pages"),
    [
        ("Key[^|]*", "keys", ["reference/targets", "reference/evals", "reference/gate", "reference/regression"]),
        ("Key[^|]*", "keys", ["reference/datasets", "reference/running", "foundry/foundry", "databricks/mlflow"]),
        ("(?:Check|Modifier)", "keys", ["reference/evals", "reference/judges"]),
        ("Flag", "flags", ["reference/running"]),
        ("Input", "inputs", ["reference/github"]),
        ("Output", "outputs", ["reference/github"]),
    ],
)
def test_its_tables_name_only_what_is_declared(heading, kind, pages):
    for page in pages:
        names = first_column((ROOT / f"docs/{page}.md").read_text("utf-8"), heading)

        assert names, page
        assert names - DECLARED[kind] == set(), page
