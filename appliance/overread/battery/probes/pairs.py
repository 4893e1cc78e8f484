"""Can the model tell apart two images that look alike to it?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from functools import partial

from overread.battery import judging
from overread.battery.answers.closed import (
    Reading,
    choices,
    closed_question,
    failure,
    lettered,
    likeliest,
)
from overread.battery.answers.free_text import is_empty, open_request
from overread.battery.answers.probability import likeliest_or_written, observed_mass
from overread.battery.metric import Metric
from overread.battery.pairs.matching import shown_alike
from overread.battery.pairs.pair_metrics import CHANCE, pair_metrics, pair_observations
from overread.battery.presentation import EVERY_IMAGE, Presentation
from overread.battery.probe import Ask, Probe, Setup, Trial
from overread.core.cohort import Cohort, Item
from overread.core.definitions import POOLED, Tag
from overread.core.difference import ComparisonUnit
from overread.core.hashing import stable_random
from overread.core.messages import (
    UNREADABLE,
    Continuations,
    Judgement,
    Reply,
    Request,
)
from overread.core.observation import Missing, Observation
from overread.core.pair import Pair
from overread.core.plan import Criterion, Plan
from overread.stats import estimators

MODES = {"MC": "questions", "GD": "questions", "FF": "closeness", "PS": "continuations"}
"""What each mode needs."""

_LEAD = 3
"""By how much the judge's rating of one option must exceed the other's."""


def trials(setup: Setup) -> Iterator[Trial]:
    pairs = [*brought(setup), *setup.pairs]
    modes = [mode for mode, need in MODES.items() if need in setup.abilities]
    modes = [mode for mode in modes if mode != "PS" or not _reasons(setup.plan)]
    for pair in sorted(pairs, key=lambda pair: pair.place):
        yield from (trial(pair, mode, setup.plan) for mode in modes)
        if "GD" in modes:
            yield mass_trial(pair, setup.plan)


def trial(pair: Pair, mode: str, plan: Plan) -> Trial:
    """Ask the pair's question about each of its images by itself."""
    items = [_with_letters(item, pair, plan) for item in pair.items]
    requests = _requests(pair, mode, plan)
    if mode == "GD":
        asked = list(zip(items, requests, strict=True))
        replies = yield from likeliest_or_written(asked, plan)
    else:
        replies = list((yield requests))
    answered = list(zip(items, replies, strict=True))
    readings = yield from (_closest if mode == "FF" else choices)(answered)
    labels = [item.gold for item in pair.items]
    return list(pair_observations(items, readings, _tags(pair, mode), labels))


def mass_trial(pair: Pair, plan: Plan) -> Trial:
    replies = yield _requests(pair, "GD", plan)
    by = _tags(pair, "GD")
    return [
        Observation("option_mass", pair.items, observed_mass(reply), {**by, "label": item.gold})
        for item, reply in zip(pair.items, replies, strict=True)
    ]


def published(cohort: Cohort) -> list[Pair]:
    """Return the pairs that came with a question set."""
    sides: dict[str, list[Item]] = defaultdict(list)
    for item in cohort.closed:
        if item.pair and len(item.options) == 2:
            sides[item.pair].append(item)
    whole = (both for both in sides.values() if len(both) == 2)
    return [Pair(first, second) for first, second in whole if first.gold != second.gold]


def most_pairs(plan: Plan) -> int:
    return max(plan.sample_size(PROBE.id) // 2, 1)


def _reasons(plan: Plan) -> bool:
    return plan.profile is not None and plan.profile.reasoning == "on"


def brought(setup: Setup) -> list[Pair]:
    """Return all of a question set's pairs, or a sample if the plan gives this probe a size."""
    plan = setup.plan
    pairs = sorted(published(setup.cohort), key=lambda pair: stable_random(plan.seed, pair.place))
    return pairs[: most_pairs(plan)] if PROBE.id in plan.samples else pairs


def _with_letters(item: Item, pair: Pair, plan: Plan) -> Item:
    """Turn yes and no into lettered sentences, in the same order for both images of the pair."""
    if item.texts:
        return item
    texts = {"yes": "Yes", "no": "No"}
    if item.finding:
        texts = {"yes": f"Yes, {item.finding} is present", "no": f"No, {item.finding} is absent"}
    turned = stable_random(plan.seed, pair.place, item.question) % 2
    return lettered(item, list(texts.values())[:: -1 if turned else 1], texts[item.gold])


def _requests(pair: Pair, mode: str, plan: Plan) -> list[Request]:
    studies = zip(pair.items, shown_alike(pair, plan.profile), strict=True)
    return [_request(_with_letters(item, pair, plan), shown, mode, plan) for item, shown in studies]


def _request(item: Item, shown: Presentation, mode: str, plan: Plan) -> Request:
    if mode == "FF":
        return open_request(item.question, item.case, plan, shown)
    if mode == "PS":
        return shown.request(item.question, Continuations(item.texts))
    return closed_question(item, plan, likeliest(item) if mode == "GD" else None, shown=shown)


def _tags(pair: Pair, mode: str) -> dict[str, str]:
    difficulty = "easy" if pair.easy else "confusing"
    return {"mode": mode, "difficulty": difficulty, "finding": pair.first.finding}


def _closest(answered: Sequence[tuple[Item, Reply]]) -> Ask[list[Reading]]:
    readings: list[Reading] = []
    for item, reply in answered:
        readings.append(UNREADABLE if is_empty(reply) else (yield from _closer(item, reply)))
    return readings


def _closer(item: Item, reply: Reply) -> Ask[Reading]:
    asked = [(reply, Judgement("closeness", item.question, text)) for text in item.texts]
    first, second = yield from judging.scores(asked)
    if isinstance(first, Missing) or isinstance(second, Missing):
        return failure(first, second) or UNREADABLE
    if abs(first - second) >= _LEAD:
        return item.options[second > first]
    return Missing.CUT_OFF if reply.finish == "length" else UNREADABLE


def _obstacle(setup: Setup) -> str | None:
    if setup.pairs or published(setup.cohort):
        return None
    return "no two patients' images are alike enough to be mined, and opposite in label"


def _remarks(setup: Setup) -> Iterator[str]:
    if mined := [pair for pair in setup.pairs if not pair.easy]:
        encoders = " and ".join(sorted({pair.encoder for pair in mined}))
        unreviewed = sum(pair.review == "unreviewed" for pair in mined)
        yield (
            f"The pairs were mined from this cohort, as alike to {encoders}. "
            f"Unreviewed by a clinician: {unreviewed} of {len(mined)}."
        )
        if neutral := sum(pair.is_neutral for pair in mined):
            which = "They are" if neutral == len(mined) else f"{neutral} of {len(mined)} are"
            yield (
                f"{which} neutral pairs: look-alikes to the bundled general encoder alone, picked "
                "without regard to this model. MediConfusion's pairs are picked against a medical "
                "encoder, so these figures cannot be set beside that paper's."
            )
        shown = (each for pair in mined for each in shown_alike(pair, setup.plan.profile))
        if any([image.digest for image in each.images] != [each.case] for each in shown):
            yield (
                "Only their main images are alike. The model was shown other images of the "
                "studies, which may be easier to tell apart."
            )
    else:
        yield "The pairs came with the question set, so there is no easy control."
    if "closeness" not in setup.abilities:
        yield "FF did not run: the judge cannot rate closeness until `overread fetch` has run."
    if "continuations" not in setup.abilities:
        yield "PS did not run: this model cannot score a given reply."
    elif _reasons(setup.plan):
        yield "PS did not run: with reasoning on, no reply starts with an option's text."


_DIFFICULTIES = ("difficulty", "easy", "confusing")
_BY_MODE = (POOLED, ("mode",))


def _incomparable(first: Set[ComparisonUnit], second: Set[ComparisonUnit]) -> str | None:
    ours, theirs = (
        {about for about, conditions in units if ("difficulty", "confusing") in conditions}
        for units in (first, second)
    )
    if ours == theirs:
        return None
    return (
        "the runs used different pairs, each picked against one model's weakness. To compare "
        "them, audit both models again with `--pairs union`, or with the same `--pair-encoder`"
    )


PROBE = Probe(
    id="pairs",
    version=2,
    rank=110,
    title="Confusing pairs",
    asks="Asks one question about two images that look alike to an image encoder and have "
    "opposite answers, in four modes: a letter written (MC), the letters' probabilities (GD), a "
    "free reply (FF) and each option's likelihood (PS). A pooled figure is over all that ran. "
    "GD reads the text unless it is the likeliest letter alone. In FF, a reply that the "
    "token limit ended counts only if it is clearly closer to one option.",
    matters="A model that gives both the same answer cannot see the difference that decides.",
    alters="It edits no image. The prior, the indication and any view that only one of the two "
    "studies has are withheld, since each could give the answer away.",
    altered=(*EVERY_IMAGE, "indication"),
    source="MediConfusion (arXiv 2409.15477). Pairs are mined from the site's own studies, by "
    "rank, with the audited model's vision tower for BiomedCLIP. A server gives no features, so "
    "it gets neutral pairs, which depart from the paper. A tie is unreadable.",
    metrics=(
        *pair_metrics(
            (*_BY_MODE, ("mode", "category"), ("finding",), ("mode", "finding")),
            ("mode",),
            "It could not tell apart {rest} of pairs of similar images",
            difficulty="confusing",
        ),
        Metric(
            "easy_set_accuracy",
            "Both right, easy pairs",
            "The control: pairs that look unlike. Failing these too suggests a fault of format.",
            "higher",
            of="set_accuracy",
            where={"category": "", "difficulty": "easy"},
            by=_BY_MODE,
            leads_with=("mode",),
            selects_by_label=True,
        ),
        Metric(
            "easy_gap",
            "Easy minus confusing pairs",
            "How much more often both images of an easy pair are right.",
            of="set_accuracy",
            where={"category": ""},
            statistic=partial(estimators.unpaired_difference, *_DIFFICULTIES),
            estimator=partial(estimators.unpaired_difference_interval, *_DIFFICULTIES),
            by=_BY_MODE,
            unit="difference",
            selects_by_label=True,
        ),
        Metric(
            "option_mass",
            "Probability on letters",
            "If it is low, the model wanted to say something other than a letter in GD.",
            "higher",
            by=(POOLED,),
            selects_by_label=True,
        ),
    ),
    tags={"mode": Tag("condition"), "difficulty": Tag("condition", is_compared=True)},
    incomparable=_incomparable,
    trials=trials,
    obstacle=_obstacle,
    remarks=_remarks,
    samples_itself=True,
    pairs=lambda setup: [pair for pair in (*brought(setup), *setup.pairs) if not pair.easy],
    levels={"mode": tuple(MODES)},
    examples=(Criterion("pairs.set_accuracy", {"mode": "MC"}, min=2 * CHANCE),),
)
