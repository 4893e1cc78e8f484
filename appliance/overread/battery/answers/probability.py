"""An option's probability, where a model's first token gives one that means something."""

from overread.battery.answers.closed import by_rule, is_scored, probabilities
from overread.core.cohort import Item
from overread.core.messages import Reply
from overread.core.observation import Missing


def chance_of(item: Item, reply: Reply, option: str) -> float | Missing:
    """Return an option's probability in a `NextToken` reply, normalised over the options.

    A server sends text when it offers no probabilities, or lists no option among its tokens.
    """
    if by_rule(item, reply) is Missing.RUNTIME_ERROR:
        return Missing.RUNTIME_ERROR
    if not is_scored(reply):
        return Missing.LOW_PROBABILITY
    return probabilities(reply)[item.options.index(option)]
