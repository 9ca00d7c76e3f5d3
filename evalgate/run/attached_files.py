"""Whether a change touches a file that a case attaches. Only the evals themselves can tell which those are."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.config.options import Options
from evalgate.config.runtime import Machine
from evalgate.config.yaml_source import Document
from evalgate.python.discovery import python_evals, team_functions
from evalgate.run.work_tree import is_the_teams_folder
from evalgate.suite.config_file import read_config
from evalgate.suite.evals import EvalLoader

_SENDS_WITH_ATTACH = re.compile(rb"\.send\b.*\battach\b", re.DOTALL)


def any_module_attaches(root: Path) -> bool:
    """An eval in Python may hand its `t` to a helper in any of the team's modules."""
    for parent, subfolders, files in os.walk(root):
        subfolders[:] = [name for name in subfolders if is_the_teams_folder(Path(parent, name))]
        for path in (Path(parent, name) for name in files if name.endswith(".py")):
            with suppress(OSError):
                if _SENDS_WITH_ATTACH.search(path.read_bytes()):
                    return True
    return False


def may_be_attached(changed: Collection[Path], document: Document, machine: Machine) -> bool:
    """Also true if only a run could tell, or if an eval cannot be loaded, as when its file is deleted.

    No variable need be set.
    """
    document = document.only("evals", "python")
    machine = machine.silenced()
    try:
        file = read_config(document, Options(), machine, calls_agent=False, awaits_preview=False)
    except UsageError:
        return True
    loader = EvalLoader(document, file.config, {}, Options(), machine, True, team_functions(machine, private=True))
    evals = loader.load(file.evals, [python_evals])
    if file.problems or loader.problems or any(eval_.load_fault for eval_ in evals):
        return True
    if any(case.may_attach_more for eval_ in evals for case in eval_.cases):
        return True

    attached: set[Path] = set()
    for eval_ in evals:
        for path in eval_.attached_paths:
            attached.update((path, *path.parents))  # a link to a folder, or a submodule, is one path
    return any(path.resolve() in attached for path in changed)
