"""The Jinja sandbox of evals, request bodies and the comment."""

from collections.abc import Mapping
from typing import Any

from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from evalgate.base import limits


class Sandbox(ImmutableSandboxedEnvironment):
    # These run in C, where no timer interrupts them.
    intercepted_binops = frozenset(["*", "**"])

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        sizes = [abs(side) if isinstance(side, int | float) else len(side) for side in (left, right)]
        repeats = operator == "*" and not all(isinstance(side, int | float) for side in (left, right))
        if repeats and sizes[0] * sizes[1] > limits.RENDERED_CHARACTERS:
            raise SecurityError(f"the result is above the limit of {limits.RENDERED_CHARACTERS:,} characters")
        if not repeats and (max(sizes) > 1e300 or (operator == "**" and sizes[1] > 1000)):
            raise SecurityError("the number is too large")
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        # `order.items` means the column's key, not the method of a dict.
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)
