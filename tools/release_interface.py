"""This module describes what scripts depend on, and says what a later version has lost of it.

That is the tree of commands, each metric's slicings, and the shape of each JSON document.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import click

Shape = Mapping[str, Sequence[str]]
"""For each key path, such as `metrics[].value`, the types that were seen there."""

ABSENT = "absent"
"""The type of a key that only some of the objects at one path have."""

_KEYED_BY_DATA = {"agreement", "by", "files", "judged", "remarks", "tasks"}
"""Objects whose keys are data, such as file names. Their paths have `*` in place of a key."""

_TYPES = {
    bool: "boolean",
    dict: "object",
    float: "number",
    int: "number",
    list: "array",
    str: "string",
    type(None): "null",
}


def command_tree(command: click.Command, name: str = "overread") -> dict[str, Any]:
    """Return each command's parameters. An option goes by each spelling, an argument by place."""
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    options = [each for each in command.params if isinstance(each, click.Option)]
    parameters = {f"argument {n}": _parameter(each) for n, each in enumerate(arguments, 1)}
    for option in options:
        parameters |= dict.fromkeys([*option.opts, *option.secondary_opts], _parameter(option))
    tree = {name: parameters}
    for child_name, child in getattr(command, "commands", {}).items():
        tree |= command_tree(child, f"{name} {child_name}")
    return tree


def _parameter(parameter: click.Parameter) -> dict[str, Any]:
    return {
        "required": parameter.required,
        "flag": getattr(parameter, "is_flag", False),
        "repeats": parameter.multiple or parameter.nargs == -1,
        "choices": list(getattr(parameter.type, "choices", ())),
    }


def lost_commands(released: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    """Yield each change that would make a released command line a usage error."""
    for command, parameters in released.items():
        if command not in now:
            yield f"{command} is gone"
            continue
        for name, parameter in now[command].items():
            if parameter["required"] and not parameters.get(name, {}).get("required"):
                yield f"{command} now requires {name}"
        for name, before in parameters.items():
            if (after := now[command].get(name)) is None:
                yield f"{command} has lost {name}"
            elif after["flag"] != before["flag"] or after["repeats"] < before["repeats"]:
                yield f"{command} takes other values for {name}"
            elif after["choices"] and not _offers_all(after["choices"], before["choices"]):
                yield f"{command} has fewer choices for {name}"


def _offers_all(choices: Sequence[str], released: Sequence[str]) -> bool:
    """A parameter that had no list of choices took any value."""
    return bool(released) and set(released) <= set(choices)


def slicings(figures: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return each metric id with the tags that slice it, such as `noise.drop by level`."""
    return sorted({slicing(figure["id"], figure["by"]) for figure in figures})


def slicing(metric: str, tags: Iterable[str]) -> str:
    return f"{metric} by {'+'.join(sorted(tags)) or 'nothing'}"


def shape_of(document: Any) -> Shape:
    types: dict[str, set[str]] = defaultdict(set)
    objects: dict[str, list[set[str]]] = defaultdict(list)

    def visit(path: str, value: Any) -> None:
        types[path].add(_TYPES[type(value)])
        if isinstance(value, list):
            for element in value:
                visit(f"{path}[]", element)
        elif isinstance(value, dict) and _is_keyed_by_data(path, value):
            for element in value.values():
                visit(f"{path}.*", element)
        elif isinstance(value, dict):
            objects[path].append(set(value))
            for key, element in value.items():
                visit(f"{path}.{key}", element)

    visit("", document)
    for path, keys in objects.items():
        for key in set.union(*keys) - set.intersection(*keys):
            types[f"{path}.{key}"].add(ABSENT)
    return {path: sorted(found) for path, found in sorted(types.items())}


def _is_keyed_by_data(path: str, value: Mapping[str, Any]) -> bool:
    """A run's `agreement` is keyed by task, but a task's is an estimate, with fixed keys."""
    name = path.rpartition(".")[2]
    return name in _KEYED_BY_DATA and not (name == "agreement" and "value" in value)


def lost_keys(released: Shape, now: Shape) -> Iterator[str]:
    """Yield each released key that is gone, is now sometimes absent, or holds another type.

    Any value may be null. A list of plain values, such as warnings, may be empty, and so may an
    object whose keys are data, such as the agreement of a run that nobody has graded.
    """
    for path, before in released.items():
        if path not in now:
            keyed, star, _ = path.partition("*")
            if not (path.endswith(("[]", "*")) or (star and keyed + star not in now)):
                yield f"{path} is gone"
            continue
        other = set(now[path]) - {*before, "null"}
        if set(before) <= {"null", ABSENT}:  # the release showed no type here
            other &= {ABSENT}
        if other:
            yield f"{path} was {' or '.join(before)}, and is now {' or '.join(now[path])}"
