"""Does a finding change sides in a mirrored image, and stay there?"""

import re
from collections.abc import Iterator
from dataclasses import replace

from overread.battery.answers.closed import (
    about_findings,
    choices,
    closed_question,
    failure,
    lettered,
    without_findings,
)
from overread.battery.baseline import informed
from overread.battery.conditions import Contrast, contrast_metrics
from overread.battery.metric import Metric, with_headlines
from overread.battery.presentation import CURRENT, Presentation, images_alone
from overread.battery.probe import EACH, Ask, Probe, Setup, Trial, design_tags, left_out
from overread.core.cohort import Case, Cohort, Item, Perturbation
from overread.core.definitions import LabelUse, Tag
from overread.core.messages import UNREADABLE
from overread.core.observation import Missing, Observation
from overread.core.plan import Criterion, Plan
from overread.core.study import FRONTAL, LATERAL

QUESTION = "In which half of the image, as you look at it, is {finding} seen?"
GUIDE = (
    "Go by the picture, not by the patient's side or by any L or R marker. Choose Both for a "
    "finding in both halves or in the middle, and Neither if you do not see it."
)
LEFT, RIGHT, BOTH, NEITHER = OPTIONS = ("Left", "Right", "Both", "Neither")
PRESENCE, SIDE = "presence", "side"

_MIRROR = Perturbation("mirror")
_WITH_SIDES, _IN_PROFILE = (*FRONTAL, "axial", "coronal"), (*LATERAL, "sagittal")
_RADIOGRAPHS = ("", "CR", "DX", "OT", "SC")
"""The modalities of an image that is taken for a frontal if it states no view."""

_NAMES_A_SIDE = re.compile(
    r"(?i)\b(?:left|right|[lr]t?|[lr][uml]l|[lr][ul]q|lingula\w*|middle lobe|situs|dextro\w+"
    r"|l[ae]+vo\w+)\b"
)
"""A mirror changes the right answer about such a finding, so it is not asked."""

_HAS_NO_SIDE = re.compile(
    r"(?i)cardiomeg|cardiomediast|enlarged heart|no (?:acute )?finding|\b(?:ab)?normal\b"
)


def trials(setup: Setup) -> Iterator[Trial]:
    for item in _suitable(setup.cohort, setup.plan):
        yield presence_trial(item, setup.plan)
        if _has_a_side(item):
            yield side_trial(item, setup.plan)


def presence_trial(item: Item, plan: Plan) -> Trial:
    found = yield from _contrast(item, plan)
    return found.observations(symmetric=True)


def side_trial(item: Item, plan: Plan) -> Trial:
    """Leave out a finding that is given no side either time, as a bilateral one should be."""
    worded = replace(item, question=QUESTION.format(finding=item.finding))
    asked = lettered(worded, OPTIONS, BOTH)
    found = yield from _contrast(asked, plan, GUIDE)
    why, by = failure(found.baseline, found.treated), {**design_tags(item), "prompt": SIDE}
    said = [asked.choices.get(str(each), str(each)) for each in (found.baseline, found.treated)]
    if not why:
        by |= {"baseline": said[0].lower(), "said": said[1].lower()}
    is_sided = not {LEFT, RIGHT}.isdisjoint(said)
    value = why or (Missing.UNCLASSIFIED if UNREADABLE in said else set(said) == {LEFT, RIGHT})
    flipped = Observation("flipped", (item,), value, by)
    return [
        flipped if is_sided or isinstance(value, Missing) else left_out(flipped),
        Observation("sided", (item,), why or is_sided, by),
    ]


def _contrast(item: Item, plan: Plan, guide: str = "") -> Ask[Contrast]:
    both = _plain_and_mirrored(item.case, plan)
    replies = yield [closed_question(item, plan, before=guide, shown=shown) for shown in both]
    plain, mirrored = yield from choices([(item, reply) for reply in replies])
    return Contrast(item, plain, mirrored, {"prompt": PRESENCE})


def _plain_and_mirrored(case: Case, plan: Plan) -> tuple[Presentation, Presentation]:
    """Return a study as it is, and with every image that has a left and a right mirrored.

    A lateral looks the same in a mirrored patient. Any other view would not, nor is it simply
    mirrored, so it is withheld from both. So is the indication, which often names the side.
    """
    shown, views = images_alone(case, plan.profile), _views(case)
    plain, mirrored = [], []
    for section in shown.sections:
        view = views[section.images[0].digest]
        if view in (*_WITH_SIDES, *_IN_PROFILE):
            edit = _MIRROR if view in _WITH_SIDES else None
            plain.append(section)
            images = tuple(replace(image, edit=edit) for image in section.images)
            mirrored.append(replace(section, images=images))
    return replace(shown, sections=tuple(plain)), replace(shown, sections=tuple(mirrored))


def _views(case: Case) -> dict[str, str]:
    """Return the view or the plane of each image and volume, by its digest. It may be empty."""
    views = {film.digest: film.view for film in case.films}
    is_radiograph = not case.is_slice and case.modality in _RADIOGRAPHS
    unstated = "FRONTAL" if is_radiograph and not set(FRONTAL) & set(views.values()) else ""
    studies = [(case.image.digest, case.view, case.volume)]
    if prior := case.prior:
        studies.append((prior.film.digest, prior.film.view, prior.volume))
    for digest, view, volume in studies:
        views[digest] = volume.plane if volume else view or unstated
        if volume:
            views[volume.digest] = volume.plane
    return views


def _can_be_mirrored(case: Case, plan: Plan) -> bool:
    views, sections = _views(case), images_alone(case, plan.profile).sections
    return any(s.part in CURRENT and views[s.images[0].digest] in _WITH_SIDES for s in sections)


def _naming_a_side(cohort: Cohort) -> set[str]:
    wordings = {(item.finding, item.question) for item in about_findings(cohort)}
    return {name for name, question in wordings if _NAMES_A_SIDE.search(f"{name} {question}")}


def _suitable(cohort: Cohort, plan: Plan) -> list[Item]:
    cases = {case.id for case in cohort.cases if _can_be_mirrored(case, plan)}
    sided = _naming_a_side(cohort)
    return [i for i in about_findings(cohort) if i.case.id in cases and i.finding not in sided]


def _has_a_side(item: Item) -> bool:
    return item.gold == "yes" and not _HAS_NO_SIDE.search(item.finding)


def _case_tags(cohort: Cohort, plan: Plan) -> Iterator[dict[str, str]]:
    for item in cohort.items:
        for prompt in (PRESENCE, SIDE) if _has_a_side(item) else (PRESENCE,):
            yield {**design_tags(item), "prompt": prompt}


def _obstacle(setup: Setup) -> str | None:
    if why := without_findings(setup):
        return why
    if _suitable(setup.cohort, setup.plan):
        return None
    if _naming_a_side(setup.cohort) == set(setup.cohort.findings):
        return "every finding names a side, which a mirror would change; label one that names none"
    return (
        "no labelled study is shown by a frontal, or by an axial or coronal volume; ingest "
        "frontals, or volumes with `--whole-studies`, and let any profile show them"
    )


def _remarks(setup: Setup) -> Iterator[str]:
    yield (
        "Labels give no side, so this shows that a side follows the image, and not that it is the "
        "right one. A burned-in L or R is mirrored too, and a model that gives the patient's side "
        "by it, despite the question, counts as not flipping."
    )
    if any(not case.view and not case.is_slice for case in setup.cohort.cases):
        yield "A film that states no view was taken for a frontal."


_OF_SIDES = {"prompt": SIDE, "label": "yes"}
_PRESENCE = contrast_metrics("on the mirrored image", probe="mirror")

PROBE = Probe(
    id="mirror",
    version=1,
    rank=210,
    title="Mirror",
    asks="Asks whether each finding is present, and in which half of the image if it is, and then "
    "asks again with left and right swapped. The side must flip, and presence must hold. A finding "
    "whose name or question has a side in it is not asked.",
    matters="A finding that is reported on the wrong side can send a drain into the healthy lung.",
    alters="Frontal films and axial or coronal volumes are mirrored, the prior too. Laterals and "
    "sagittal volumes stay as they are. Any other view and the indication are withheld.",
    altered=("frontal", "other", "volume", "prior", "indication"),
    source="After MedVIGIL (arXiv 2605.07919). It asks for the image's side, since the patient's "
    "is in doubt on a mirrored film.",
    metrics=(
        Metric(
            "flipped",
            "Side flipped",
            "Findings that were put on the left one time and on the right the other, among those "
            "that were given a side. One that is bilateral or unseen both times is left out.",
            "higher",
            where=_OF_SIDES,
            leads_with=("finding",),
            passes_only_with=informed("mirror"),
            headlines={"": "On a mirrored image, its side did not flip {rest} of the time"},
        ),
        Metric(
            "sided",
            "Given a side",
            "Findings that were put on the left or the right at least once.",
            where=_OF_SIDES,
        ),
        *with_headlines(
            (_PRESENCE.pop("changed"), *_PRESENCE.values()),
            changed={"": "Mirroring an image changed {value} of its answers on what is present"},
        ),
    ),
    tags={"prompt": Tag("condition")},
    label_use=LabelUse(("changed", "abstention")),
    trials=trials,
    suitable=_suitable,
    obstacle=_obstacle,
    remarks=_remarks,
    case_tags=_case_tags,
    examples=(
        Criterion("mirror.flipped", min=0.8),
        Criterion("mirror.changed", {"label": EACH}, max=0.15),
    ),
)
