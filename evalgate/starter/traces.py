"""Whether a project's function would have traces, as its dependency files show."""

import re
from pathlib import Path

from evalgate.traces.child.recorder import INSTRUMENTORS, SDK

_FILES = ("pyproject.toml", "requirements.txt", "setup.py", "uv.lock", "poetry.lock")
_BRING_THE_SDK = {SDK, "opentelemetry-distro", "logfire", "google-adk"}
_SELF_TRACING = {"pydantic-ai", "pydantic-ai-slim", "google-adk", "agent-framework"}
# The packages that bring each library. Frameworks come before the clients that they are built on.
_PACKAGES = {
    "agents": {"openai-agents"},
    "langchain_core": {"langchain", "langchain-core", "langgraph"},
    "llama_index": {"llama-index", "llama-index-core"},
    "openai": {"openai"},
    "anthropic": {"anthropic"},
}
_ABOUT = "tool calls and tokens come from the agent's OpenTelemetry traces"


def traces_line(folder: Path) -> str:
    """For the target. It is a comment that names what to install, unless the project has all of that."""
    missing = _missing_packages(_names_in(folder))
    if not missing:
        return f"  traces: true # {_ABOUT}\n"
    return f"  # With {' and '.join(missing)} installed, {_ABOUT}:\n  # traces: true\n"


def _names_in(folder: Path) -> set[str]:
    names = set()
    for name in _FILES:
        if (folder / name).is_file():
            text = re.sub(r"(^|\s)#.*", "", (folder / name).read_text("utf-8", errors="replace"))
            names.update(re.findall(r"[a-z][a-z0-9-]*", text.lower().replace("_", "-")))
    return names


def _missing_packages(names: set[str]) -> list[str]:
    missing = [] if names & _BRING_THE_SDK else [SDK]
    if names & _SELF_TRACING:
        return missing
    for library, packages in _PACKAGES.items():
        if names & packages:
            endings = tuple(f"-{package}" for package in packages)
            if not any("-instrumentation-" in name and name.endswith(endings) for name in names):
                missing.append(INSTRUMENTORS[library])
            return missing
    return [*missing, "an instrumentor"]
