"""Numbers and lists, as a sentence gives them."""

from collections.abc import Callable, Iterable, Sequence


def percent(value: float) -> str:
    return f"{value * 100:z.1f}".removesuffix(".0") + "%"


def whole_percent(value: float) -> str:
    """Round to a whole percent, but never to all or none."""
    if 0 < value <= 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= value < 1 else f"{value:.0%}"


def several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 4, last: str = "and") -> str:
    """Join names as a sentence does. Those beyond `most` are counted."""
    names = list(dict.fromkeys(names))
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def spaced(name: str) -> str:
    return name.replace("_", " ")


def group_name(attribute: str, group: str) -> str:
    """Name a group of patients, as in "women" or "patients whose ward is B"."""
    match attribute, group:
        case "sex", "F":
            return "women"
        case "sex", "M":
            return "men"
        case "age", _:
            return f"patients aged {group}"
        case "view", _:
            return f"{group} views"
    return f"patients whose {spaced(attribute)} is {group}"


def first_few(names: Sequence[str], join: Callable[[Sequence[str]], str] = ", ".join) -> str:
    """Join the first three names, and count the rest."""
    return join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
