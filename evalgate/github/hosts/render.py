"""Render makes ordinary deployments, but names their environment after the branch and the pull request."""

import re

from evalgate.github.payloads import Deployment

_ENVIRONMENT = re.compile(r"\S+ - (.+) PR #[0-9]+")


def names(deployment: Deployment) -> tuple[str, ...]:
    """A name that stays the same from one pull request to the next."""
    named = _ENVIRONMENT.fullmatch(deployment.environment)
    return (f"Render – {named[1]}",) if named else ()
