"""What a child process inherits."""

from evalgate.config.settings import Settings
from evalgate.config.variables import names_a_credential

_RUNNER_TOKENS = ("INPUT_", "ACTIONS_")
_SHORTEST_SECRET = 8  # so that `USE_AUTH=true` masks no "true"


def child_environment(settings: Settings) -> dict[str, str]:
    """From now on, the secrets among these variables are redacted."""
    inherited = {name: value for name, value in settings.environ.items() if not name.startswith(_RUNNER_TOKENS)}
    for name, value in inherited.items():
        if names_a_credential(name) and not name.endswith(("_FILE", "_PATH", "_URL", "_SOCK")):
            for secret in (value, *value.splitlines()):  # output is redacted line by line
                if len(secret.strip()) >= _SHORTEST_SECRET:
                    settings.console.redactor.add(secret)
    # In the container it would belong to root, and block a later step or checkout.
    return inherited | ({"PYTHONDONTWRITEBYTECODE": "1"} if settings.in_container else {})
