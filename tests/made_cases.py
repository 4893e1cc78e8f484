"""Cases and cohorts that are built directly, for tests that need no image."""

from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item


def case(number, **fields):
    """A case whose patient has the same number."""
    usual = {"patient": str(number), "image": ImageRef(f"{number:04}"), "groups": {}}
    return Case(f"c{number}", **usual | fields)


def cohort_of(*cases):
    """Every second case has a mass, from the second on."""
    items = (
        Item(f"i{n}", each, "mass", "A mass?", ("Any mass?",), YES_NO, YES_NO[1 - n % 2])
        for n, each in enumerate(cases)
    )
    return Cohort("made", cases, tuple(items))
