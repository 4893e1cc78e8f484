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

    Nobody has seen a suspect slice of another series. A release leaves it held, and a mask erases
    it, since its writing may be anywhere.
    """
    slices, study = vault.cohorts.slices, instance.identity.study
    given = slices.of_study(cohort, study)
    stack = choose_stack(given)
    shown = set(stack.slices if stack else ())
    for each in given:
        if each in shown and (each.hold or covered is not None):
            values = slices.values(each) if covered is None else slices.values(each).masked(covered)
            packed = values.packed()
            cleared = replace(each, hold=None, content=packed.digest, extremes=values.extremes)
            slices.put(cohort, slices.described(cohort, study, each), cleared, packed)
        elif each.hold and each.content and covered is not None:
            erased = replace(each, hold=None, content="", extremes=None)
            slices.put(cohort, slices.described(cohort, study, each), erased, None)
    compose(Intake(vault, cohort, resolve_rule(vault, cohort, RuleChoice())), study, action)
