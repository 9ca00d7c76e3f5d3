"""The `foundry:` block as users write it. Every run loads this, so it imports nothing heavy."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from evalgate.filemodel import FileModel, Name
from evalgate.limits import MIB

# The service's limits.
ROW_BYTES = 2 * MIB
RUN_ROWS = 100_000

SyncMode = Literal["auto", "inline", "foundry"]
# The columns that evaluators read without being told to. They are part of what defines a case.
EVALUATOR_COLUMNS = ("expected", "ground_truth", "context", "tool_definitions", "expected_actions")


@dataclass(frozen=True)
class AgentName:
    name: str
    version: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError unless this is `name` or `name:version`."""
        match = re.fullmatch(r"(\w[\w.-]*)(?::(\w[\w.-]*))?", text.strip(), re.ASCII)
        if not match:
            raise ValueError(f"`{text}` does not name an agent. Write `name:version`, such as `support:3`")
        return cls(match[1], None if match[2] == "latest" else match[2])

    def __str__(self) -> str:
        return f"{self.name}:{self.version}" if self.version else self.name

    @property
    def fields(self) -> dict[str, str]:
        return {"name": self.name} | ({"version": self.version} if self.version else {})

    def is_other_version(self, reported: object) -> bool:
        return bool(self.version and reported) and str(reported) != self.version


class DatasetSync(FileModel):
    mode: SyncMode = "auto"
    name: Name | None = Field(None, description="Default: from the file's name.")
    version: Name | None = Field(None, description="Default: from the content's hash.")


def _bare_mode(value: Any) -> Any:
    return {"mode": value} if isinstance(value, str) else value


class FoundryConfig(FileModel):
    endpoint: Name | None = Field(None, description="The project's endpoint.")
    judge_deployment: Name | None = Field(None, description="The model deployment that judges.")
    name: Name | None = Field(None, description="The run's name in the portal. Default: repository, PR and commit.")
    dataset_sync: Annotated[DatasetSync, BeforeValidator(_bare_mode, json_schema_input_type=DatasetSync | SyncMode)] = (
        Field(default_factory=DatasetSync)
    )
