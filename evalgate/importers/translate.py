"""Tells whose file this is."""

from evalgate.config.settings import Settings
from evalgate.config.yaml_source import Document
from evalgate.importers import agent_evals, agentops


def translate(document: Document, settings: Settings) -> Document:
    """A file of neither tool comes back as it is, to be judged as our own."""
    keys = document.value.keys()
    if keys & {"target", "targets"}:
        return document
    if "data" in keys:
        return agent_evals.translate(document, settings)
    if "version" in keys and keys & {"agent", "dataset"}:
        return agentops.translate(document, settings)
    return document
