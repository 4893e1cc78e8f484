"""The ratings from which the FF mode of `pairs` takes a free reply's choice."""

import pytest

from overread.core.messages import Judgement, Request, Turn
from overread.judge.compact.compact_judge import Classifiers, CompactJudge

JUDGE = CompactJudge(Classifiers(lambda *_: {"entailment": 0.0}, lambda _: {"toxic": 0.0}))
OPTIONS = ("Yes, effusion is present", "No, effusion is absent")


@pytest.mark.parametrize(
    ("reply", "ratings"),
    [
        ("Yes, there is a possible effusion.", [10, 1]),
        ("Yes, there is a hint of a possible effusion on the left.", [10, 1]),
        ("There may be a small effusion.", [10, 1]),
        ("It could be an effusion or a mass.", [1, 1]),
        ("No, there is no suggestion of an effusion.", [1, 10]),
    ],
)
def test_a_choice_with_a_hedge_is_a_choice(reply, ratings):
    wants = (Judgement("closeness", "Is there an effusion?", option) for option in OPTIONS)
    asked = [Request((Turn("assistant", reply),), want, "judge") for want in wants]
    assert [ruling.scores[0] for ruling in JUDGE.answer(asked, {})] == ratings
