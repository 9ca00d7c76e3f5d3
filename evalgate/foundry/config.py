"""The `foundry:` block as users write it. Every run loads this, so it imports nothing heavy."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from evalgate.filemodel import FileModel, Name

SyncMode = Literal["auto", "inline", "foundry"]
# The columns that evaluators read without being told to. They are part of what defines a case.
EVALUATOR_COLUMNS = ("expected", "ground_truth", "context", "tool_definitions", "expected_actions")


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
