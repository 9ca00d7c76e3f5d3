"""Gets a batch's rows to Foundry, in the request or as a dataset, and records how."""

import asyncio
import hashlib
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from evalgate.base.json_values import canonical_json
from evalgate.base.records import Lineage
from evalgate.foundry.batches import BatchRow, Json
from evalgate.foundry.inputs import QUERY_MESSAGES
from evalgate.foundry.problems import ServiceError
from evalgate.run.context import RunContext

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
        files = list(dict.fromkeys(row.job.eval.dataset for row in rows))
        own = Lineage(source=self._context.suite.path.as_posix(), sha256=digest, rows=len(rows))
        origins = [each or own for each in files]
        how: Json = {"mode": "inline"}
        if self._sync.mode != "inline":
            name, version = self._name(rows, origins[0]), self._version(rows, origins[0], digest)
            try:
                how = {"mode": "foundry", "name": name, "version": version}
                how["id"] = await self._stored(name, version, f"{digest[:16]}.jsonl", content)
            except ServiceError as error:
                if self._sync.mode == "foundry" or error.problem.status == 401:  # inline would be refused too
                    raise
                console = self._context.settings.console
                reason = console.redactor.text(str(error)).partition("\n")[0].rstrip(".")
                console.warn(f"{reason}. The rows go inline.")
                how = {"mode": "inline", "fallback_reason": reason}
        self._record(origins, how)
        if "id" in how:
            return {"type": "file_id", "id": how["id"]}
        return {"type": "file_content", "content": [{"item": row.item} for row in rows]}

    def _name(self, rows: Sequence[BatchRow], origin: Lineage) -> str:
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", PurePath(origin.source).stem).strip("-_")[:80]
        return (self._sync.name or stem or "evalgate") + ("" if rows[0].in_cloud else "-answers")

    def _version(self, rows: Sequence[BatchRow], origin: Lineage, digest: str) -> str:
        """A version is reused unread, so the user's own stands only for the whole file, never for answers."""
        if not self._sync.version:
            return f"sha256-{digest[:16]}"
        whole = len(rows) == origin.rows and all(row.job.trial == 1 and row.in_cloud for row in rows)
        whole = whole and QUERY_MESSAGES not in rows[0].item  # they hold one version's instructions
        return self._sync.version if whole else f"{self._sync.version}-{digest[:16]}"

    async def _stored(self, name: str, version: str, blob: str, content: bytes) -> str:
        project = self._project
        async with self._one_at_a_time:
            try:
                return await project.dataset_id(name, version) or await project.upload(name, version, blob, content)
            except ServiceError as error:
                if error.problem.kind == "conflict" and (theirs := await project.dataset_id(name, version)):
                    return theirs  # another job uploaded it meanwhile
                raise

    def _record(self, origins: Sequence[Lineage], how: Json) -> None:
        store = self._context.store
        kept = [each for each in store.manifest.datasets if each not in origins]
        sent = [each.model_copy(update=how) for each in origins]
        store.amend(datasets=tuple(dict.fromkeys([*kept, *sent])))
