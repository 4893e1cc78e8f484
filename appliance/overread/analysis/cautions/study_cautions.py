"""Cautions about the cases that a plan leaves out, and about what a model is shown of the rest."""

from collections.abc import Iterator, Mapping

from overread.analysis.cautions.caution import Caution
from overread.analysis.cohorts import cohort_lines
from overread.battery.layout import PART_NAMES
from overread.core.cohort_counts import RunCohort, Showing, Tally
from overread.core.observation import MOST_MISSING
from overread.core.plan import Plan
from overread.core.profile import Profile
from overread.core.selection_rules import AGE
from overread.stats.subgroups import SMALLEST_GROUP

_ONE_IMAGE = ({"frontal"}, {"lateral"}, set[str]())


def of_the_cases(cohort: RunCohort, plan: Plan) -> Iterator[Caution]:
    """Yield the cautions that are worth stopping for, before a run has asked anything."""
    yield from _of_the_selection(cohort)
    yield from _of_what_is_shown(cohort, plan)


def _of_the_selection(cohort: RunCohort) -> Iterator[Caution]:
    """Caution of the cases that might have met `[select]`, had more been recorded of them."""
    left_out = cohort.left_out or ()
    meeting = cohort.out_of - sum(each.cases for each in left_out if each.rule == "select")
    unknown = [each for each in left_out if each.unknown]
    is_many = sum(each.cases for each in unknown) > MOST_MISSING * meeting
    for each in unknown:
        counted = f"Cases left out because their {each.attribute} is not known"
        is_few = each.patients < SMALLEST_GROUP
        remedy = f"To use them, ingest them again with their {each.attribute}."
        if each.attribute == AGE:
            remedy += " A decade alone decides only where it lies wholly in or out of the range."
        yield Caution(
            f"{counted}: {each.cases:,}.",
            "If they differ from the rest, the figures are biased." if is_many else "",
            remedy,
            public_fact=f"{counted}: under {SMALLEST_GROUP} patients." if is_few else "",
        )


def of_the_prompts(profile: Profile | None) -> Iterator[Caution]:
    if profile is None:
        yield Caution(
            "No profile was given, so the prompts are overread's own and not the vendor's.",
            "As deployed, the model may answer otherwise.",
            "Ask the vendor for its prompts and its image settings, and give them with --profile.",
        )
    elif not (profile.system_prompt or profile.question_template):
        yield Caution(
            "The profile has no system prompt and no question template.",
            "",
            "Yes/no questions therefore carry overread's own instruction, and not the vendor's.",
        )


def _of_what_is_shown(cohort: RunCohort, plan: Plan) -> Iterator[Caution]:
    if not (shown := cohort.shown):
        return
    yield from _of_lacking_parts(shown, cohort.images)
    if alone := shown.main_image_only.cases:
        # A report gives no count, which could be subtracted from that of a lacking part.
        which = "No case has" if alone == cohort.images else "Some cases lack"
        what = "any image that" if alone == cohort.images else "every image that"
        fact = f"{which} {what} the profile asks for, so the main image is shown instead"
        yield Caution(
            f"{fact} ({cohort_lines.share(shown.main_image_only, cohort.images)}).",
            "That is not the model's intended input.",
            "Use a profile that fits these studies, ingest them with --whole-studies, or leave "
            "them out with [select].",
            public_fact=f"{fact}.",
        )
    yield from _of_unshown_parts(shown, cohort.images, plan.profile)
    if shown.slices_shown < shown.slices_held:
        yield Caution(
            f"Volumes are shown in part: {cohort_lines.slices(shown)}.",
            "A lesion may lie between the slices that the model gets.",
            "The figures hold for this recipe alone. The profile's [volume] sets the number.",
        )


def _of_lacking_parts(shown: Showing, total: int) -> Iterator[Caution]:
    lacking = {PART_NAMES[part]: tally for part, tally in shown.lacking.items() if tally.cases}
    most = {name: tally for name, tally in lacking.items() if 2 * tally.cases > total}
    if most:
        yield _counting(
            "Most cases lack what the profile asks for",
            most,
            total,
            "They are run without it, so the figures say little of the model as it is deployed.",
            "If the export holds these parts, ingest it with --whole-studies.",
        )
    if some := {name: tally for name, tally in lacking.items() if name not in most}:
        yield _counting(
            "Some cases lack what the profile asks for",
            some,
            total,
            "",
            "They are run without it, and count in every figure.",
        )


def _of_unshown_parts(shown: Showing, total: int, profile: Profile | None) -> Iterator[Caution]:
    held = {PART_NAMES[part]: n for part, n in shown.unshown.items() if part != "indication"}
    if not held:
        return
    if set(profile.show if profile else ()) - {"indication"} in _ONE_IMAGE:
        yield _counting(
            "The model is shown one image of each study, though the cohort also holds",
            held,
            total,
            "A label may rest on an image that it does not get.",
            "If it is deployed on whole studies, name their parts in the profile's `show`.",
        )
    else:
        yield _counting(
            "The profile does not show all that the cohort holds",
            held,
            total,
            "",
            "A label may rest on an image that the model does not get.",
        )


def _counting(
    opening: str, tallies: Mapping[str, Tally], total: int, effect: str, detail: str
) -> Caution:
    """Return a caution whose fact lists parts of a study, each with its count of cases."""

    def fact(*, public: bool) -> str:
        shares = {n: cohort_lines.share(t, total, public=public) for n, t in tallies.items()}
        listed = (f"{name} ({share})" for name, share in shares.items())
        return f"{opening}: {', '.join(listed)}."

    return Caution(fact(public=False), effect, detail, public_fact=fact(public=True))
