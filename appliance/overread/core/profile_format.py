"""Parses a profile's settings, and explains any error. An unknown setting is always refused."""

from collections.abc import Mapping
from dataclasses import fields
from typing import get_args

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from overread.core.errors import ProfileError, join_names
from overread.core.profile import (
    LEAST_PIXELS,
    LONGEST_PROMPT,
    MOST_SLICES,
    MOST_TOKENS,
    NUMBER,
    QUESTION,
    Labels,
    Profile,
    Shown,
    VolumeRecipe,
)

FORMAT = 1

_TEXT = f"text of up to {LONGEST_PROMPT:,} characters"
_PLAIN_TEXT = f"{_TEXT}, with no {{placeholder}}. To send the indication, name it in `show`"
_EXPECTED = {
    **dict.fromkeys(
        ("question_template", "choice_template", "open_template"),
        f"{_TEXT} that holds {QUESTION}, and no other placeholder. To send the indication or "
        "place an image, use `show`",
    ),
    **dict.fromkeys(
        ("draft_tokens", "reasoning_tokens"), f"a whole number from 1 to {MOST_TOKENS}"
    ),
    **dict.fromkeys(("pad_to_square", "volume.reverse"), "true or false"),
    **dict.fromkeys(("labels", "volume"), "a table of settings"),
    "reasoning": '"on" or "off", in quotes',
    "max_pixels": f"an image's width times its height, as a whole number from {LEAST_PIXELS}",
    "show": 'a list such as ["frontal", "prior"], with at least one image of the study itself. '
    f"Each of these may come once: {', '.join(get_args(Shown))}",
    "volume.slices": f"a whole number from 1 to {MOST_SLICES}",
    "volume.windows": "one window, or three for red, green and blue. Each is its lowest and its "
    "highest value, not a level and a width: [[-160, 240]]",
    "volume.label": f"{_TEXT}, whose only placeholder is {NUMBER}",
}
"""What to give for each setting that is not plain text."""

_TABLES: Mapping[tuple[int | str, ...], tuple[str, type[Profile | Labels | VolumeRecipe]]] = {
    (): ("The profile", Profile),
    ("labels",): ("The profile's [labels]", Labels),
    ("volume",): ("The profile's [volume]", VolumeRecipe),
}


def parse_profile(settings: object) -> Profile:
    try:
        return TypeAdapter(Profile).validate_python(settings)
    except ValidationError as error:
        raise _explain(error.errors()) from None


def _explain(errors: list[ErrorDetails]) -> ProfileError:
    """Explain the first error. Unknown settings come first, since a typo also leaves one out."""
    unknown = [e["loc"] for e in errors if e["type"] == "unexpected_keyword_argument"]
    if unknown:
        table = unknown[0][:-1]
        what, kind = _TABLES[table]
        names = {str(place[-1]) for place in unknown if place[:-1] == table}
        is_misplaced = table and names <= {each.name for each in fields(Profile)}
        return ProfileError(
            f"{what} has an unknown setting: {join_names(names)}.",
            remedy="Move that above the first [table]."
            if is_misplaced
            else f"Use: {join_names(each.name for each in fields(kind))}.",
        )
    name = ".".join(part for part in errors[0]["loc"] if isinstance(part, str))
    if not name:
        return ProfileError("The plan's profile is not valid.", remedy="Give its file, in quotes.")
    return ProfileError(
        f"The profile's {name} is not valid.", remedy=f"Give {_EXPECTED.get(name, _PLAIN_TEXT)}."
    )
