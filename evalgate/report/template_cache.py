"""Keeps our own templates compiled, beside Python's bytecode. Compiling them takes a seventh of a short run."""

from contextlib import suppress
from pathlib import Path

from jinja2.bccache import Bucket, FileSystemBytecodeCache

TEMPLATES = Path(__file__).parent / "templates"


class TemplateCache(FileSystemBytecodeCache):
    def __init__(self, module_file: str) -> None:
        """`module_file` sets up the environment. Jinja notices a changed template, but not changed settings."""
        module = Path(module_file)
        pattern = f"{module.stem}-{int(module.stat().st_mtime)}-%s.jinja-cache"
        super().__init__(str(module.parent / "__pycache__"), pattern)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # the installation may be read-only
            super().dump_bytecode(bucket)
