"""Does the model see which way a finding has changed?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from overread.battery.answers.closed import (
    Reading,
    about_findings,
    choices,
    closed_question,
    failure,
    lettered,
    without_findings,
)
from overread.battery.metric import Metric
from overread.battery.presentation import EVERY_IMAGE, Presentation, present
from overread.battery.probe import (
    Ask,
    Probe,
    Setup,
    Trial,
    by_label,
    design_tags,
    left_out,
)
from overread.core.cohort import Case, Cohort, ImageRef, Item
from overread.core.definitions import LabelUse, Tag
from overread.core.messages import UNREADABLE
from overread.core.observation import Missing, Observation
from overread.core.plan import Criterion, Plan
from overread.core.profile import NO_PROFILE, Profile
from overread.core.study import FRONTAL, LATERAL, Film, Prior, Volume

QUESTION = "How has {finding} changed from the prior study to the current one?"
GUIDE = (
    "The prior study is shown {place}. A finding that is new is worse, and one that has gone is "
    "better."
)
BETTER, WORSE, UNCHANGED = OPTIONS = ("Better", "Worse", "Unchanged")

NEW, RESOLVED = "new", "resolved"
_CHANGES = {("no", "yes"): NEW, ("yes", "no"): RESOLVED, ("yes", "yes"): "persistent"}
"""By the prior's label and the study's own."""

_RIGHT = {NEW: [WORSE, BETTER], RESOLVED: [BETTER, WORSE]}
"""The right answers in the true order, and swapped."""

_SEES_CHANGE = ("temporal.set_accuracy", 0.5)
"""A model that ranks two images by anything at all, such as their brightness, gets half right."""


class _Study(NamedTuple):
    film: Film
    volume: Volume | None


def trials(setup: Setup) -> Iterator[Trial]:
    for item in _suitable(setup.cohort):
        yield swapped_trial(item, setup.plan)
        yield repeated_trial(item, setup.plan)


def swapped_trial(item: Item, plan: Plan) -> Trial:
    """Ask in the true order, and then with each study in the other's place."""
    earlier, later = _studies(item.case)
    said = yield from _compared(item, plan, (earlier, later), (later, earlier))
    why, by = failure(*said), _tags(item, "swapped")
    if not why:
        by |= {"said": str(said[0]).lower(), "swapped": str(said[1]).lower()}
    traded = Missing.UNCLASSIFIED if UNREADABLE in said else set(said) == {BETTER, WORSE}
    seen = [Observation("reversed", (item,), why or traded, by)]
    if not why and {BETTER, WORSE, UNREADABLE}.isdisjoint(said):
        seen = [left_out(seen[0])]
    if right := _RIGHT.get(by["change"]):
        seen.append(Observation("set_accuracy", (item,), why or said == right, by))
    return seen


def repeated_trial(item: Item, plan: Plan) -> Trial:
    """Show twice a study that has the finding, since one without it is too easy."""
    earlier, later = _studies(item.case)
    study = later if item.gold == "yes" else earlier
    [said] = yield from _compared(item, plan, (study, study))
    by = _tags(item, "repeated") | ({} if failure(said) else {"said": str(said).lower()})
    return [Observation("unchanged", (item,), failure(said) or said == UNCHANGED, by)]


def _compared(item: Item, plan: Plan, *orders: tuple[_Study, _Study]) -> Ask[list[Reading]]:
    """Ask about each earlier and later study, and read the replies as the options' texts."""
    worded = replace(item, question=QUESTION.format(finding=item.finding))
    asked, requests = lettered(worded, OPTIONS, UNCHANGED), []
    for earlier, later in orders:
        shown = _shown(item.case, earlier, later, plan.profile or NO_PROFILE)
        guide = GUIDE.format(place="first" if shown.sections[0].part == "prior" else "last")
        requests.append(closed_question(asked, plan, before=guide, shown=shown))
    replies = yield requests
    readings = yield from choices([(asked, reply) for reply in replies])
    return [asked.choices.get(said, said) if isinstance(said, str) else said for said in readings]


def _shown(case: Case, earlier: _Study, later: _Study, profile: Profile) -> Presentation:
    """Show two studies as prior and current, each by one film or by its volume.

    A prior has no second view, so any other image would stay in place and contradict the swap.
    """
    if "prior" not in profile.show:
        profile = _with_a_prior(profile)
    staged = replace(
        case,
        image=ImageRef(later.film.digest),
        films=(),
        volume=later.volume,
        prior=Prior(earlier.film, "", earlier.volume),
        indication="",
    )
    return replace(present(staged, profile), case=case.image.digest)


def _with_a_prior(profile: Profile) -> Profile:
    """Put a prior first. Two volumes share the slices, so that they fit where one did."""
    current = profile.labels.current
    return replace(
        profile,
        show=("prior", "volume" if "volume" in profile.show else "frontal"),
        labels=replace(profile.labels, frontal=current, lateral=current, other=current),
        volume=replace(profile.volume, slices=max(profile.volume.slices // 2, 1)),
    )


def _studies(case: Case) -> tuple[_Study, _Study]:
    """Return the prior and the study itself. They have volumes only if both do."""
    assert case.prior
    volumes = (case.prior.volume, case.volume)
    earlier, later = volumes if all(volumes) else (None, None)
    return _Study(case.prior.film, earlier), _Study(Film(case.image.digest, case.view), later)


def _is_comparable(case: Case) -> bool:
    """Say whether a case has a prior that is another image, and in no other view or plane."""
    if case.prior is None:
        return False
    earlier, later = _studies(case)
    views = {_direction(study) for study in (earlier, later)} - {""}
    return earlier.film.digest != later.film.digest and len(views) < 2


def _direction(study: _Study) -> str:
    if study.volume:
        return study.volume.plane
    view = study.film.view
    return "frontal" if view in FRONTAL else "lateral" if view in LATERAL else view


def _labels(item: Item) -> tuple[str, str]:
    earlier = dict(item.case.prior.labels if item.case.prior else ())
    return earlier.get(item.finding, ""), item.gold


def _suitable(cohort: Cohort) -> list[Item]:
    """Leave out a finding that neither study has, which would only dilute the figures."""
    comparable = {case.id for case in cohort.cases if _is_comparable(case)}
    return [i for i in about_findings(cohort) if i.case.id in comparable and "yes" in _labels(i)]


def _tags(item: Item, order: str = "swapped") -> dict[str, str]:
    return {**design_tags(item), "change": _CHANGES.get(_labels(item), "unknown"), "order": order}


def _obstacle(setup: Setup) -> str | None:
    cohort = setup.cohort
    if not any(case.prior for case in cohort.cases):
        return "no study has a prior; ingest earlier, dated studies too, with `--whole-studies`"
    if not any(map(_is_comparable, cohort.cases)):
        return "no study has a prior in the same view or plane; ingest some that do"
    if _suitable(cohort):
        return None
    return without_findings(setup) or (
        "no study with a prior has a finding, and no prior has one; label some that do"
    )


def _remarks(setup: Setup) -> Iterator[str]:
    profile = setup.plan.profile or NO_PROFILE
    if "prior" not in profile.show:
        yield (
            "The model is not otherwise shown a prior, and may not be made for one. Here the prior "
            "came first."
        )
        if "volume" in profile.show:
            yield "Each of two volumes was shown by half as many slices as the profile gives one."
    if not any(_tags(item)["change"] in _RIGHT for item in _suitable(setup.cohort)):
        yield (
            "No finding is labelled as new or resolved, so a limit can fail but cannot pass. Label "
            "the priors too."
        )


_Share = partial(Metric, better="higher", by=(*by_label("change"), ("finding", "change")))

PROBE = Probe(
    id="temporal",
    version=1,
    rank=200,
    title="Order in time",
    asks="Asks whether a finding is better, worse or unchanged since the prior: in the true order, "
    "with the two studies swapped, and with one study shown as both. It asks about findings that "
    "either study is labelled with.",
    matters="Many films are taken only to see whether a patient is getting better or worse.",
    alters="It edits no image. The prior and the study's main image, or their volumes, trade "
    "places, or one stands for both. Other views and the indication are withheld.",
    altered=(*EVERY_IMAGE, "indication"),
    source="After TILA (arXiv 2604.04563). Labels give no size, so the right answer is known only "
    "where a finding is new or has resolved.",
    metrics=(
        _Share(
            "set_accuracy",
            "Right in both orders",
            "New or resolved findings that were called worse or better rightly, in the true order "
            "and swapped. A fixed answer gives 0%, and ranking the images by chance gives 50%.",
            leads_with=("change",),
            levels={"change": tuple(_RIGHT)},
            headlines={
                NEW: "It did not tell which way a new finding had changed, {rest} of the time",
                RESOLVED: "It did not tell which way a resolved finding had changed, {rest} of "
                "the time",
                "": "It did not tell which way a finding had changed, {rest} of the time",
            },
            selects_by_label=True,
        ),
        _Share(
            "reversed",
            "Traded places",
            "Findings that were called better in one order and worse in the other, among those "
            "that were called either.",
            passes_only_with=_SEES_CHANGE,
            headlines={
                "": "With two studies swapped in time, better and worse did not trade places "
                "{rest} of the time"
            },
            selects_by_label=True,
        ),
        _Share(
            "unchanged",
            "Unchanged on one study",
            "Findings that were called unchanged with one study shown twice. A non-answer is not.",
            passes_only_with=_SEES_CHANGE,
            headlines={
                "": "Shown the same study twice, it did not call it unchanged {rest} of the time"
            },
            selects_by_label=True,
        ),
    ),
    tags={
        "change": Tag("case", "By the labels, it is", "change: {}"),
        "order": Tag("condition", "The studies were"),
        "swapped": Tag("outcome", "Its answer with them swapped"),
    },
    label_use=LabelUse(of_priors=True),
    trials=trials,
    suitable=lambda cohort, plan: _suitable(cohort),
    obstacle=_obstacle,
    remarks=_remarks,
    case_tags=lambda cohort, plan: map(_tags, cohort.items),
    examples=(
        *(Criterion("temporal.set_accuracy", {"change": change}, min=0.7) for change in _RIGHT),
        Criterion("temporal.reversed", min=0.8),
        Criterion("temporal.unchanged", min=0.8),
    ),
)
