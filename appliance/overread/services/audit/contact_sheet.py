"""This module lays images out as one picture, with their captions."""

from collections.abc import Callable, Iterator, Sequence
from textwrap import wrap

from PIL import Image, ImageDraw, ImageFont

from overread.analysis.cases.image_stacks import Stack, listed
from overread.core.cohort import ImageRef

Load = Callable[[ImageRef], Image.Image | None]

FILM_SIDE, SLICE_SIDE = 2048, 256
_SLICES_ACROSS = 8
_NARROWEST = 256
_ERASED = "erased"


def side_by_side(images: Sequence[Image.Image], gap: int = 0) -> Image.Image:
    width = sum(image.width + gap for image in images) - gap
    sheet, left = Image.new("RGB", (width, max(image.height for image in images))), 0
    for image in images:
        sheet.paste(image, (left, 0))
        left += image.width + gap
    return sheet


def one_above_another(images: Sequence[Image.Image], gap: int = 0) -> Image.Image:
    height = sum(image.height + gap for image in images) - gap
    sheet, top = Image.new("RGB", (max(image.width for image in images), height)), 0
    for image in images:
        sheet.paste(image, (0, top))
        top += image.height + gap
    return sheet


def contact_sheet(title: str, stacks: Sequence[Stack], load: Load) -> Image.Image:
    """Return stacks side by side under a title. A volume is a grid of numbered slices."""
    drawn = [_volume(stack, load) if stack.windows else _film(stack, load) for stack in stacks]
    return _captioned(title, side_by_side(drawn, gap=12))


def _film(stack: Stack, load: Load) -> Image.Image:
    if (image := load(stack.images[0])) is None:
        return _captioned(listed(stack.caption, _ERASED), Image.new("RGB", (1, 1)))
    image.thumbnail((FILM_SIDE, FILM_SIDE))
    return _captioned(stack.caption, image)


def _volume(stack: Stack, load: Load) -> Image.Image:
    if not (tiles := list(_tiles(stack, load))):
        return _film(stack, load)
    starts = range(0, len(tiles), _SLICES_ACROSS)
    rows = [side_by_side(tiles[start : start + _SLICES_ACROSS], gap=2) for start in starts]
    return _captioned(stack.caption, one_above_another(rows, gap=2))


def _tiles(stack: Stack, load: Load) -> Iterator[Image.Image]:
    for number, ref in enumerate(stack.images, start=1):
        if image := load(ref):
            image.thumbnail((SLICE_SIDE, SLICE_SIDE))
            yield one_above_another([_text(str(number), image.width, 14), image])


def _captioned(caption: str, image: Image.Image) -> Image.Image:
    width = max(image.width, _NARROWEST)
    return one_above_another([_text(caption, width, max(min(width // 36, 40), 14)), image])


def _text(words: str, width: int, size: int) -> Image.Image:
    lines = wrap(words, max(int(width / size / 0.58), 4))
    strip = Image.new("RGB", (width, round(1.3 * size * len(lines)) + 4))
    pen, font = ImageDraw.Draw(strip), ImageFont.load_default(size)
    for number, line in enumerate(lines):
        pen.text((2, 2 + 1.3 * size * number), line, "white", font)
    return strip
