"""Which previews the input `environment` means."""

from collections.abc import Sequence

from evalgate.github.subject import Preview


def plain(environment: str) -> str:
    return environment.casefold().replace("–", "-")  # Vercel's en dash is hard to type


def may_mean(wanted: str | None, *names: str) -> bool:
    return wanted is None or any(f"{plain(name)} - ".startswith(f"{plain(wanted)} - ") for name in names)


def in_environment(previews: Sequence[Preview], wanted: str | None) -> list[Preview]:
    """Those of this name or, failing that, those that are called `<name> – <project>`."""
    named = [(each, (each.environment, *each.other_names)) for each in previews]
    exact = [each for each, names in named if wanted and plain(wanted) in map(plain, names)]
    return exact or [each for each, names in named if may_mean(wanted, *names)]
