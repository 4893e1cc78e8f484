"""Words a case for an instruct judge: the rubric, some worked examples, and then the case.

Every turn but the last is the same for all cases of a task, so a model can compute those once.
"""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain
from string import ascii_uppercase
from typing import Any

from overread.core.messages import Judgement, NextToken, Request, Turn
from overread.judge.data_files import rubrics
from overread.judge.tasks.registry import TASKS

RUBRICS = rubrics()

_ONE_TOKEN = re.compile(r"yes|no|[A-Za-z0-9]")
"""The keys of options that every tokenizer can write as one token."""

_NEW_KEYS = "123456789" + ascii_uppercase


def prompt_for(want: Judgement, reply: str) -> Request:
    """Return the request that asks a chat model for its ruling on a reply."""
    turns = (*_opening(want.task), Turn("user", _case(want, reply)))
    return Request(turns, NextToken(tuple(answer_words(want))), "judge")


def answer_words(want: Judgement) -> dict[str, str]:
    """Return each word that the model may write, with the token of the task's scale that it means.

    Options with keys such as "unsure" are numbered. Only a reply's first token is scored, and
    a word of several tokens would always lose to a word of one.
    """
    keys = [key for key, _ in want.options]
    renamed = dict(RUBRICS["tasks"][want.task].get("words", {}))
    if all(map(_ONE_TOKEN.fullmatch, keys)):
        renamed |= {key: key for key in keys}
    else:
        renamed |= dict(zip(keys, _NEW_KEYS, strict=False))
    return {renamed.get(token, token): token for token in TASKS[want.task].scale.tokens(want)}


@cache
def _opening(task: str) -> tuple[Turn, ...]:
    """Return the rubric and examples, with no system turn, which some chat templates refuse."""
    first, *rest = chain.from_iterable(
        _example(task, example) for example in RUBRICS["tasks"][task]["examples"]
    )
    rubric = RUBRICS["frame"].format(rubric=TASKS[task].rubric)
    return (Turn("user", f"{rubric}\n\n{first.text}"), *rest)


def _example(task: str, example: Mapping[str, Any]) -> Iterator[Turn]:
    options = tuple(example.get("options", {}).items())
    want = Judgement(task, example.get("question", ""), example.get("reference", ""), options)
    yield Turn("user", _case(want, example["reply"]))
    yield Turn("assistant", example["answer"])


def _case(want: Judgement, reply: str) -> str:
    """Return a case's fields, quoted so that none can end its own line, and then the question."""
    rubric, words = RUBRICS["tasks"][want.task], answer_words(want)
    texts = dict(want.options)
    values = {
        "question": want.question,
        "reference": want.reference,
        "reply": reply,
        "options": {word: texts[token] for word, token in words.items() if token in texts},
    }
    lines = [
        f"{heading}: {json.dumps(values[name], ensure_ascii=False)}"
        for name, heading in rubric["fields"].items()
        if values[name]
    ]
    *others, last = words
    return "\n".join([*lines, rubric["ask"].format(allowed=f"{', '.join(others)} or {last}")])
