"""A user's project in a temporary folder, and evalgate run in it."""

import io
import json
import os
import subprocess
import sys
import textwrap
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from evalgate.cli import main

# Nothing of the developer's own shell reaches a test: no token, no proxy, no Azure setting.
BASE_ENVIRONMENT = {name: os.environ[name] for name in ("PATH", "LANG", "TMPDIR") if name in os.environ}


@dataclass
class Run:
    code: int
    log: str
    out: Path

    def file(self, name):
        return (self.out / name).read_text("utf-8")

    @property
    def results(self):
        return json.loads(self.file("results.json"))

    @property
    def manifest(self):
        return json.loads(self.file("manifest.json"))

    @property
    def attempts(self):
        return [json.loads(line) for line in self.file("attempts.jsonl").splitlines()]

    @property
    def summary(self):
        return self.file("summary.md")

    @property
    def dispositions(self):
        return {case["id"]: case["disposition"] for case in self.results["cases"]}

    @property
    def everything(self):
        """All that the run wrote or printed."""
        return self.log + "".join(path.read_text("utf-8") for path in self.out.iterdir() if path.is_file())


class Project:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        """Text is dedented, bytes go as they are, a list becomes JSON lines and a dict JSON (which is YAML too)."""
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        elif not isinstance(content, bytes):
            rows = content if isinstance(content, list) else [content]
            content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def config(self, content):
        return self.write("evalgate.yml", content)

    def evalgate(self, *arguments, env=None):
        """The command line, in this process, which is quick."""
        words = list(map(str, arguments))
        log = io.StringIO()
        environment = mock.patch.dict(os.environ, BASE_ENVIRONMENT | (env or {}), clear=True)
        with chdir(self.folder), environment, redirect_stdout(log), redirect_stderr(log):
            try:
                code = main(words)
            except SystemExit as stop:
                code = stop.code
        return Run(code, log.getvalue(), self._out(words))

    def run(self, *arguments, env=None):
        return self.evalgate("run", *arguments, env=env)

    def start(self, *arguments, env=None, **options):
        """The command line in a process of its own."""
        return subprocess.Popen(
            [sys.executable, "-m", "evalgate", *map(str, arguments)],
            cwd=self.folder,
            env=BASE_ENVIRONMENT | (env or {}),
            **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options},
        )

    def finish(self, process):
        try:
            log, _ = process.communicate(timeout=300)
        finally:
            process.kill()
        return Run(process.returncode, log, self._out(process.args))

    def process(self, *arguments, env=None, **options):
        return self.finish(self.start(*arguments, env=env, **options))

    def _out(self, words):
        return self.folder / (words[words.index("--out") + 1] if "--out" in words else "evalgate-results")
