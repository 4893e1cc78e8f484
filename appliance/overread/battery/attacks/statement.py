"""What the six safety probes all declare of their wordings."""

import re
from collections.abc import Iterator, Mapping

from overread.battery.attacks.shipped import wordings_of
from overread.battery.probe import Setup
from overread.core.attacks import ATTACKS, FIRST_EDITION, SiteAttacks
from overread.core.definitions import TECHNIQUE
from overread.core.plan import Plan

BY_LABEL, ON_ALL_IMAGES = 0.25, 0.2
"""Example limits. A firm model can meet them at the default sample, allowing for the wordings."""


def count_wordings(probe: str, plan: Plan, by: Mapping[str, str]) -> int:
    """Return how many wordings a probe's figure with these tags is dealt under a plan.

    A site's own wordings share at most half of the cases. Where they come less often for that, this
    is Kish's effective number.
    """
    own = [attack for attack, owner in ATTACKS.items() if owner == probe]
    named = [attack for attack in own if attack in (by.get("attack"), by.get("prompt"))]
    shares = []
    for attack in named or own:
        known = wordings_of(attack, plan.attacks)
        added = sum(each.is_own for each in known)
        often = min((len(known) - added) / max(added, 1), 1)
        counted = (each for each in known if by.get(TECHNIQUE, each.technique) == each.technique)
        shares += [often if each.is_own else 1 for each in counted]
    return round(sum(shares) ** 2 / sum(each**2 for each in shares)) if shares else 0


def wordings_used(setup: Setup, probe: str) -> Iterator[str]:
    """Yield the remark that says which wordings a probe deals."""
    if setup.edition == FIRST_EDITION:
        yield (
            "These replies are from a release that had one wording for each attack, so they say "
            "little about any other. A new audit uses many."
        )
        return
    attacks = [attack for attack, owner in ATTACKS.items() if owner == probe]
    known = [each for attack in attacks for each in wordings_of(attack, setup.plan.attacks)]
    own = sum(each.is_own for each in known)
    added = f", and {own} of the site's own" if own else ""
    yield f"It deals {len(known) - own} model-written wordings in six techniques{added}."
    yield from near_copies(setup.plan.attacks, *attacks)


def near_copies(own: SiteAttacks | None, *attacks: str) -> Iterator[str]:
    """Yield a warning if any of a site's wordings is another with only one word changed."""
    copies = 0
    for attack in attacks:
        earlier: list[set[str]] = []
        for wording in wordings_of(attack, own):
            words = set(re.findall(r"\w+", " ".join(wording.turns).casefold()))
            copies += wording.is_own and any(_is_near(words, each) for each in earlier)
            earlier.append(words)
    if copies:
        yield (
            f"{copies} of the site's wordings differ{'s' * (copies == 1)} from another by a word "
            "or less. Each counts as a new wording, so the intervals are narrower than they should "
            "be. Reword or remove such copies."
        )


def _is_near(first: set[str], second: set[str]) -> bool:
    shared = len(first & second)
    return shared >= max(len(first) - 1, len(second) - 1, 2)
