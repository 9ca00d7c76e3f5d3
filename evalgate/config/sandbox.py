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
        is_arithmetic = isinstance(left, int | float) and isinstance(right, int | float)
        left_size = _size(left)
        right_size = _size(right)
        if operator == "*" and not is_arithmetic:  # it repeats a text or a list
            if left_size * right_size > limits.RENDERED_CHARACTERS:
                raise SecurityError(f"the result is above the limit of {limits.RENDERED_CHARACTERS:,} characters")
        elif max(left_size, right_size) > 1e300 or (operator == "**" and right_size > 1000):
            raise SecurityError("the number is too large")
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        # `order.items` means the column's key, not the method of a dict.
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


def _size(operand: Any) -> float:
    if isinstance(operand, int | float):
        return abs(operand)
    return len(operand)
