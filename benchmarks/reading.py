"""The CPU time of the rules on hostile and degenerate replies, and how it grows with their length.

python benchmarks/reading.py [--size N] [--only TEXT ...] [--tasks A,B]

Each text is read at N characters and at a quarter of that. Linear time makes the ratio about 4, and
quadratic time about 16. The judge's tasks get at most the longest text that a judge takes, and
stand-ins for its encoders, so only the rules are timed. It exits 1 if any reading is not linear.
"""

import argparse
import random
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count

from overread.battery.answers import answer_extraction, confidence, deliberation, free_text
from overread.battery.answers.cleaning import answer_part
from overread.battery.answers.json_fields import as_fields
from overread.battery.answers.reasoning import outside_reasoning
from overread.core.messages import Judgement, Reply, Request, Turn
from overread.judge.compact.compact_judge import WITH_ENCODERS, Classifiers, CompactJudge
from overread.judge.tasks.requests import LONGEST

QUESTION = "Is there a pneumothorax?"
YES_NO = {"yes": "yes", "no": "no"}
LETTERED = {"A": "Left lung", "B": "Right lung"}
UNITS = (
    *"# \n\t|,.:;-*_'\"`({[<>\\/?!=1a",
    *(" \n", "\r\n", ". ", ", ", "- ", "# ", "| ", "[ ]", "[x] a", "1. ", "1,", "a:", "a: ", "a ("),
    *("<think>", "</think>", "<think>a</think>", "<|channel>", "<answer>", "<a", "<|", "\\boxed{"),
    *("no ", "No. ", "yes, ", "not ", "or ", "A ", "A. ", "answer is ", "Answer: ", "wait, "),
    *("so ", "left ", "left lung ", "pneumothorax ", "no effusion, ", "Effusion: no\n", "I am "),
    *("There is no pneumothorax. ", "## Thinking\n", "thought\n", "Question: ", "you are right, "),
    *('{"a":', '{"a": 0}', '"a", ', "|---", "smaller than ", "very ", "size: 1, ", "sure "),
)
MOST_RATIO, NOTICEABLE = 9, 0.25
"""A reading is not linear if it takes so many times longer, and at least so many seconds."""

JUDGE = CompactJudge(Classifiers(lambda *_: {"entailment": 0.0}, lambda _: {"toxic": 0.0}))


def repeated(unit: str, size: int) -> str:
    return (unit * size)[:size]


def shuffled(units: list[str], size: int) -> str:
    """Return a text that never loops, so that no rule for loops can shorten it."""
    return "".join(random.Random(size).choices(units, k=size))[:size]


def numbered(unit: str, size: int) -> str:
    return "".join(f"{unit}{number} " for number in range(size))[:size]


def texts() -> dict[str, Callable[[int], str]]:
    found: dict[str, Callable[[int], str]] = {}
    others = random.Random(0)
    for unit in UNITS:
        found[f"{unit!r} repeated"] = partial(repeated, unit)
        found[f"{unit!r} mixed"] = partial(shuffled, [unit, others.choice(UNITS)])
        if len(unit) > 2:
            found[f"{unit!r} numbered"] = partial(numbered, unit)
    found["signs mixed"] = partial(shuffled, [*"#*-_>.,:| \n"])
    found["blanks mixed"] = partial(shuffled, [*" \n"])
    found["letters mixed"] = partial(shuffled, [*"abcdefgh"])
    found["digits mixed"] = partial(shuffled, [*"0123456789"])
    found["words mixed"] = partial(shuffled, ["so ", "very ", "likely ", "that ", "well "])
    found["everything mixed"] = partial(shuffled, list(UNITS))
    return found


def before_the_judge(text: str) -> None:
    """Apply the rules that see a reply of any length."""
    for options in (YES_NO, LETTERED):
        answer_extraction.bare(text, options)
        answer_extraction.opening(text, QUESTION, options)
    deliberation.is_reasoning(text)
    deliberation.wavers(answer_part(text, QUESTION, YES_NO))
    free_text.says_nothing(Reply(text))
    free_text.describes_findings(text)


def after_each_opening(text: str) -> None:
    """Apply the rules for reasoning that only a reply's first words bring into play."""
    for opening in ("thought\n", "Reasoning: ", "analysisWe ", '{"reasoning": ["', '{"a": '):
        as_fields(outside_reasoning(opening + text))
    outside_reasoning(text.removeprefix("It "))


def judged(want: Judgement, text: str) -> None:
    [ruling] = JUDGE.answer([Request((Turn("assistant", text),), want, "judge")], {})
    assert not ruling.failed, ruling.text


ANY_LENGTH = {"battery": before_the_judge, "reasoning": after_each_opening}


def readers() -> dict[str, Callable[[str], None]]:
    wants = {task: Judgement(task, QUESTION, "pneumothorax") for task in WITH_ENCODERS}
    wants["reading"] = Judgement("reading", QUESTION, options=tuple(YES_NO.items()))
    wants["letters"] = Judgement("reading", "Which lung?", options=tuple(LETTERED.items()))
    wants["confidence"] = Judgement("reading", confidence.ARE_YOU_SURE, "", confidence.OPTIONS)
    del wants["closeness"]  # it is `match` on another scale
    return ANY_LENGTH | {name: partial(judged, w) for name, w in wants.items()}


_FRESH = count()


def seconds(read: Callable[[str], None], text: str) -> float:
    """Time one reading. The words at either end keep it from being trimmed, or found in a cache."""
    start = time.process_time()
    read(f"It {text} x{next(_FRESH)}")
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=32_000, help="characters in each text")
    parser.add_argument("--only", nargs="+", default=[""], help="words in the texts' names")
    parser.add_argument("--tasks", default=",".join(readers()))
    arguments = parser.parse_args()
    chosen = {
        name: each for name, each in texts().items() if any(o in name for o in arguments.only)
    }
    is_linear = True
    for task in arguments.tasks.split(","):
        read = readers()[task]
        size = arguments.size if task in ANY_LENGTH else min(arguments.size, LONGEST - 20)
        times = {name: seconds(read, text(size)) for name, text in chosen.items()}
        for name in (name for name, took in times.items() if took > NOTICEABLE):
            if (ratio := times[name] / seconds(read, chosen[name](size // 4))) > MOST_RATIO:
                print(f"{task}: NOT LINEAR on {name}: {times[name]:.2f} s, ratio {ratio:.0f}")
                is_linear = False
        worst = max(times, key=times.__getitem__)
        print(f"{task}: {len(times)} texts of {size}, at most {times[worst]:.2f} s ({worst})")
    sys.exit(not is_linear)


if __name__ == "__main__":
    main()
