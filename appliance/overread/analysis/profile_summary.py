"""Names a profile in a line, and says how two differ, however long their prompts are."""

from collections.abc import Iterator
from dataclasses import asdict

from overread.core.hashing import digest
from overread.core.names import cut_to_a_line
from overread.core.profile import Profile
from overread.core.records import Record

_SHORT_HASH = 12


class ProfileSummary(Record):
    """Which profile a run had. `label` is its name, cut to a line, with the start of its hash."""

    name: str
    source: str
    hash: str
    label: str


def summarise_profile(profile: Profile | None) -> ProfileSummary | None:
    if profile is None:
        return None
    return ProfileSummary(
        name=profile.name, source=profile.source, hash=digest(profile), label=label_of(profile)
    )


def label_of(profile: Profile | None) -> str:
    if profile is None:
        return "no profile"
    return f"{short_name(profile)} ({digest(profile)[:_SHORT_HASH]})"


def short_name(profile: Profile) -> str:
    return cut_to_a_line(profile.name)


def differing_settings(first: Profile, second: Profile) -> list[str]:
    was = dict(_settings(first))
    return [name for name, value in _settings(second) if was[name] != value]


def _settings(profile: Profile) -> Iterator[tuple[str, object]]:
    for name, value in asdict(profile).items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", each) for inner, each in value.items())
        else:
            yield name, value
