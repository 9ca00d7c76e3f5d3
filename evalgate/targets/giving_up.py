"""The sentences that frameworks put in place of an answer when they give up."""

import re

from evalgate.base.errors import AttemptFailed
from evalgate.base.records import Turn

# LangChain's middleware and executors, and LangGraph's prebuilt agent, mark these messages in no other way.
_MODEL_FAILED = re.compile(r"^Model call failed after \d+ attempts? with \w+: ", re.MULTILINE)
_OUT_OF_STEPS = re.compile(
    r"^(Model call limits exceeded: |('[^'\n]+' tool|Tool) call limit reached: "
    r"|Sorry, need more steps to process this request\.$|Agent stopped due to (iteration limit|max iterations))",
    re.MULTILINE,
)


def checked_for_giving_up(turn: Turn) -> Turn:
    """The turn, cut short if its agent ran out of steps. Raises AttemptFailed if its model could not be called."""
    if _MODEL_FAILED.search(turn.reply):
        raise AttemptFailed("error_event", "the agent could not call its model", turn.reply, retryable=True)
    if _OUT_OF_STEPS.search(turn.reply):
        return turn.model_copy(update={"cut_short": "it ran out of steps"})
    return turn
