"""This module applies a decision about a held volume to each of its slices."""

from dataclasses import replace

from PIL import Image, ImageChops

from overread.core.instance import Instance
from overread.ingest.picking import RuleChoice
from overread.ingest.stacking import choose_stack
from overread.services.cohorts.intake import Intake, resolve_rule
from overread.services.cohorts.volumes import compose
from overread.vault.store import Vault


def overlay(vault: Vault, cohort: str, instance: Instance) -> Image.Image:
    """Return the main image with each suspect slice laid over it, so that all writing shows."""
    slices, image = vault.cohorts.slices, vault.cohorts.image(instance.case.image)
    if stack := choose_stack(slices.of_study(cohort, instance.identity.study)):
        window = stack.volume().window
        for each in stack.slices:
            if each.hold and each.extremes:
                shown = slices.values(each).picture([each.window or window])
                image = ImageChops.lighter(image, shown.resize(image.size))
    return image


def clear(
    vault: Vault, cohort: str, instance: Instance, action: str, covered: Image.Image | None = None
) -> None:
    """Release the volume's slices, after erasing from each what is white in `covered`.

    A suspect slice of another series stays held, and is masked too if it has the same size.
    """
    slices, study = vault.cohorts.slices, instance.identity.study
    given = slices.of_study(cohort, study)
    stack = choose_stack(given)
    shown = set(stack.slices if stack else ())
    shapes = {each.shape for each in shown}
    for each in given:
        is_masked = each in shown or bool(each.hold and each.content and each.shape in shapes)
        if not is_masked or (covered is None and not each.hold):
            continue
        values = slices.values(each) if covered is None else slices.values(each).masked(covered)
        packed, hold = values.packed(), None if each in shown else each.hold
        cleared = replace(each, hold=hold, content=packed.digest, extremes=values.extremes)
        slices.put(cohort, slices.described(cohort, study, each), cleared, packed)
    compose(Intake(vault, cohort, resolve_rule(vault, cohort, RuleChoice())), study, action)
