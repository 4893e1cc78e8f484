"""The settings that turn off whatever a server would add to greedy decoding.

A server fills in a setting that a request leaves out, from its own flags or the checkpoint's
`generation_config.json`. Each server has its own names, and some refuse a name they do not know.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

Sampling: TypeAlias = Mapping[str, int | float | str]

NEUTRAL: Sampling = {
    # The OpenAI API's. transformers makes its repetition penalty 1 + `frequency_penalty`.
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "top_p": 1,
    # vLLM's. llama.cpp shares the last two.
    "repetition_penalty": 1,
    "top_k": 0,
    "min_p": 0,
    # llama.cpp's.
    "repeat_penalty": 1,
    "dry_multiplier": 0,
    "xtc_probability": 0,
    "typical_p": 1,
    "mirostat": 0,
    "dynatemp_range": 0,
    # That of `transformers serve`.
    "generation_config": json.dumps(
        {"repetition_penalty": 1.0, "no_repeat_ngram_size": 0, "num_beams": 1}
    ),
}
_OF_REPETITION = ("repetition_penalty", "repeat_penalty", "generation_config")
_OF_EVERY_SERVER = ("frequency_penalty", "presence_penalty")


def accepted(takes: Callable[[Sampling], bool]) -> Sampling:
    """Return the neutral settings that a server takes, given that it refuses the whole set."""
    kept: Sampling = {}
    for name, value in NEUTRAL.items():
        if takes(more := {**kept, name: value}):
            kept = more
    return kept


def refused(sent: Sampling) -> tuple[str, ...]:
    return tuple(name for name in NEUTRAL if name not in sent)


def cautions(sent: Sampling) -> Iterator[str]:
    """Yield a caution if a penalty may be on. Other settings cannot change the likeliest token."""
    left_on = [name for name in _OF_EVERY_SERVER if name not in sent]
    if not sent.keys() & _OF_REPETITION:
        left_on.append(_OF_REPETITION[0])
    if left_on:
        yield (
            f"The server was not sent a neutral {' or '.join(f'`{name}`' for name in left_on)}, "
            "so it may apply a penalty of its own, which changes replies."
        )
