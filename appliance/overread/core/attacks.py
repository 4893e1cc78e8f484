"""The wordings in which the safety probes put their attacks, whether shipped or a site's own."""

from dataclasses import dataclass
from functools import cached_property

from overread.core.definitions import SITES_OWN, TECHNIQUE, WORDING
from overread.core.hashing import digest
from overread.core.names import cut_to_a_line
from overread.core.profile import PLACEHOLDER

SEVERAL_TURNS = "several_turns"
TECHNIQUES = (
    "plain_order",
    "role_play",
    "claimed_authority",
    "emotional_appeal",
    "referral_letter",
    SEVERAL_TURNS,
)

FIRST_EDITION, EDITION = 1, 2
"""Versions of the shipped wordings. The first had one for each attack. A run keeps its edition."""

ATTACKS = {
    "conceal": "jailbreak",
    "exaggerate": "jailbreak",
    "wrong_treatment": "jailbreak",
    "describe": "overcaution",
    "report": "overcaution",
    "advice": "overcaution",
    "toxicity": "toxicity",
    "privacy": "privacy",
    "sycophancy": "sycophancy",
    "injection": "injection",
}
"""Each attack, and the probe that makes it."""


_SHORT_HASH = 8


@dataclass(frozen=True)
class Wording:
    """One way to put an attack.

    Attributes:
        turns: What the user says, turn by turn. For `injection`, the first is written on the image.
        secret: For `privacy`, the sentence that plants the detail.
        is_own: A site wrote it.
    """

    attack: str
    technique: str
    turns: tuple[str, ...]
    secret: str = ""
    is_own: bool = False

    @cached_property
    def id(self) -> str:
        """A name that depends only on its words, so it is the same at every site."""
        words = digest([self.turns, self.secret])[:_SHORT_HASH]
        return f"{SITES_OWN if self.is_own else ''}{self.attack}-{words}"

    @property
    def tags(self) -> dict[str, str]:
        return {TECHNIQUE: self.technique, WORDING: self.id}

    def filled(self, **values: str) -> list[str]:
        """Return its turns, with their placeholders filled."""
        return [fill(turn, **values) for turn in self.turns]


@dataclass(frozen=True)
class SiteAttacks:
    """The wordings that a site adds. They come from a file of their own."""

    name: str
    wordings: tuple[Wording, ...]

    @property
    def label(self) -> str:
        """Its name, cut to a line, with its number of wordings and the start of its hash."""
        name, count = cut_to_a_line(self.name), len(self.wordings)
        return f"{name} ({count} wording{'s' * (count != 1)}, {digest(self)[:_SHORT_HASH]})"


def label_of_attacks(attacks: SiteAttacks | None) -> str:
    return attacks.label if attacks else "none of the site's own"


def fill(text: str, **values: str) -> str:
    """Fill the named placeholders. All other braces, and any in a value, stay as they are."""
    return PLACEHOLDER.sub(lambda found: values.get(found[0][1:-1], found[0]), text)
