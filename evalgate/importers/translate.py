"""Tells which tool a file was written for, and hands it to that tool's translator."""

from evalgate.config.options import Options
from evalgate.config.yaml_source import Document
from evalgate.importers import agent_evals, agentops


def translate(document: Document, options: Options) -> Document:
    """A file of neither tool comes back as it is, to be judged as our own."""
    keys = document.value.keys()
    if keys & {"target", "targets"}:
        return document
    if "data" in keys:
        return agent_evals.translate(document, options)
    if "version" in keys and keys & {"agent", "dataset"}:
        return agentops.translate(document, options)
    return document
