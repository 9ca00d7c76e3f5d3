"""Gets a batch's rows to Foundry, in the request or as a dataset, and records how."""

import asyncio
import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from evalgate.base.json_values import canonical_json
from evalgate.base.manifest import Lineage
from evalgate.foundry.batches import BatchRow, Json
from evalgate.foundry.failures import ServiceError
from evalgate.foundry.inputs import QUERY_MESSAGES
from evalgate.producers.producer import RunContext

if TYPE_CHECKING:
    from evalgate.foundry.project import Project


class Datasets:
    def __init__(self, context: RunContext, project: "Project") -> None:
        self._context = context
        self._project = project
        self._sync = context.suite.config.foundry.dataset_sync
        self._one_at_a_time = asyncio.Lock()  # so that batches with the same rows share one upload

    async def source_for(self, rows: Sequence[BatchRow]) -> Json:
        content = b"".join(canonical_json(row.item) + b"\n" for row in rows)
        digest = hashlib.sha256(content).hexdigest()
        files = dict.fromkeys(row.trial.eval.dataset for row in rows)
        config_file = Lineage(source=self._context.suite.path.as_posix(), sha256=digest, rows=len(rows))
        origins = [file or config_file for file in files]
        if self._sync.mode == "inline":
            self._record(origins, {"mode": "inline"})
            return _inline_source(rows)

        name = self._name(rows, origins[0])
        version = self._version(rows, origins[0], digest)
        try:
            dataset_id = await self._find_or_upload(name, version, f"{digest[:16]}.jsonl", content)
        except ServiceError as error:
            if self._sync.mode == "foundry" or error.failure.status == 401:  # inline would be refused too
                raise
            console = self._context.machine.console
            reason = console.redactor.text(str(replace(error.problems[0], advice=None)))
            console.warn(f"{reason}. The rows go inline.")
            self._record(origins, {"mode": "inline", "fallback_reason": reason})
            return _inline_source(rows)
        self._record(origins, {"mode": "foundry", "name": name, "version": version, "id": dataset_id})
        return {"type": "file_id", "id": dataset_id}

    def _name(self, rows: Sequence[BatchRow], origin: Lineage) -> str:
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", PurePath(origin.source).stem).strip("-_")[:80]
        name = self._sync.name or stem or "evalgate"
        if rows[0].in_cloud:
            return name
        return f"{name}-answers"

    def _version(self, rows: Sequence[BatchRow], origin: Lineage, digest: str) -> str:
        """A version is reused unread, so the user's own stands only for the whole file, never for answers."""
        if not self._sync.version:
            return f"sha256-{digest[:16]}"
        is_whole_file = len(rows) == origin.rows and all(row.trial.number == 1 and row.in_cloud for row in rows)
        if is_whole_file and QUERY_MESSAGES not in rows[0].item:  # those hold one agent version's instructions
            return self._sync.version
        return f"{self._sync.version}-{digest[:16]}"

    async def _find_or_upload(self, name: str, version: str, blob: str, content: bytes) -> str:
        """Returns the dataset's id."""
        async with self._one_at_a_time:
            try:
                if dataset_id := await self._project.dataset_id(name, version):
                    return dataset_id
                return await self._project.upload(name, version, blob, content)
            except ServiceError as error:
                if error.failure.kind != "conflict":
                    raise
                if dataset_id := await self._project.dataset_id(name, version):  # another job uploaded it meanwhile
                    return dataset_id
                raise

    def _record(self, origins: Sequence[Lineage], how: Json) -> None:
        """Notes in the manifest how the rows of these files were sent."""
        store = self._context.store
        kept = [lineage for lineage in store.manifest.execution.datasets if lineage not in origins]
        sent = [origin.model_copy(update=how) for origin in origins]
        store.update_execution(datasets=tuple(dict.fromkeys([*kept, *sent])))


def _inline_source(rows: Sequence[BatchRow]) -> Json:
    return {"type": "file_content", "content": [{"item": row.item} for row in rows]}
