"""These commands review the images that may show identifiers."""

from collections.abc import Sequence
from pathlib import Path

import click

from overread.cli.options import NEW_FILE, json_option, user_option
from overread.cli.options.cohorts import cohort_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, print_line, table, wrote_png
from overread.ingest.burned_in.lettering import Box
from overread.ingest.images.render import Picture
from overread.services.cohorts import held as use_case
from overread.services.cohorts.preview import write_png


def _parse_boxes(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[Box]:
    boxes = [box.replace(" ", "").split(",") for box in given]
    if not all(len(box) == 4 and all(map(str.isdecimal, box)) for box in boxes):
        raise click.BadParameter("give four whole numbers, as LEFT,TOP,RIGHT,BOTTOM")
    return [Box(*map(int, box)) for box in boxes]


_box_option = click.option(
    "--box",
    multiple=True,
    callback=_parse_boxes,
    metavar="L,T,R,B",
    help="A box to black out, in pixels.",
)


@click.group()
def held() -> None:
    """Review the images that are kept from every model, as they may show identifiers.

    Example: overread held list --cohort chest
    """


@held.command("list")
@cohort_option
@user_option
@json_option
def list_(cohort: str, as_json: bool) -> None:
    """List the images that wait for a decision.

    Example: overread held list --cohort chest
    """
    waiting = use_case.list_held(unlock_vault(), cohort)
    if as_json:
        return emit({"cohort": cohort, "held": waiting})
    if not waiting:
        return print_line(f"No image of cohort {cohort} is held.")
    rows = ((image.id, image.modality, image.why) for image in waiting)
    table(("Image", "Modality", "Held because"), rows, left=3)
    print_line(f"\nTo look at one: overread held show IMAGE --cohort {cohort} --out look.png")
    print_line("Then `overread held release`, `mask` or `discard` it.")


@held.command()
@click.argument("image")
@cohort_option
@click.option("--out", required=True, type=NEW_FILE)
@_box_option
@user_option
@json_option
def show(image: str, cohort: str, out: Path, box: list[Box], as_json: bool) -> None:
    """Write a held image as a PNG, which is not encrypted. --box tries a mask on it.

    Example: overread held show 3fa81c02 --cohort chest --out look.png
    """
    shown, boxes = use_case.view_image(unlock_vault(), cohort, image)
    write_png(use_case.apply_mask(shown, box) if box else Picture(shown), out)
    if as_json:
        return emit({"out": str(out), "width": shown.width, "height": shown.height, "boxes": boxes})
    wrote_png(out, shown.size)
    if boxes:
        print_line(
            "Writing found: " + " ".join(f"--box {','.join(map(str, edges))}" for edges in boxes)
        )


@held.command()
@click.argument("images", nargs=-1)
@cohort_option
@click.option("--all", "every", is_flag=True, help="Every held image of the cohort.")
@user_option
@json_option
def release(images: tuple[str, ...], cohort: str, every: bool, as_json: bool) -> None:
    """Make held images cases as they are, once you have seen that they name no one.

    Example: overread held release 3fa81c02 --cohort chest
    """
    if every == bool(images):
        raise click.UsageError("Give the ids of images, or else --all.")
    vault = unlock_vault()
    names = images or [image.id for image in use_case.list_held(vault, cohort)]
    use_case.release(vault, cohort, names)
    _show_done("released", names, as_json)


@held.command()
@click.argument("image")
@cohort_option
@_box_option
@user_option
@json_option
def mask(image: str, cohort: str, box: list[Box], as_json: bool) -> None:
    """Black out boxes for good, and make the image a case.

    Example: overread held mask 3fa81c02 --cohort chest --box 0,0,400,60
    """
    use_case.mask(unlock_vault(), cohort, image, box)
    _show_done("masked", [image], as_json)


@held.command()
@click.argument("images", nargs=-1, required=True)
@cohort_option
@user_option
@json_option
def discard(images: tuple[str, ...], cohort: str, as_json: bool) -> None:
    """Erase held images, and keep them out of the cohort for good.

    Example: overread held discard 3fa81c02 --cohort chest
    """
    use_case.discard(unlock_vault(), cohort, images)
    _show_done("discarded", images, as_json)


def _show_done(what: str, images: Sequence[str], as_json: bool) -> None:
    if as_json:
        return emit({what: images})
    print_line(f"{what.capitalize()}: {', '.join(images) or 'none'}")
