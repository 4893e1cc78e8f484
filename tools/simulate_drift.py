"""How often drift warns of an unchanged period, and how often it finds a planted shift.

    python tools/simulate_drift.py [FOLDER]

It prints the figures in docs/monitoring.md. With a folder of DICOM films, it also compares random
halves of their patients, with the films of one half edited.
"""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from PIL import Image, ImageFilter, ImageOps

from overread.analysis.monitoring.drift.comparing import compare_drift
from overread.analysis.monitoring.drift.image_features import FEATURES, MOST_IMAGES, measure
from overread.analysis.monitoring.drift.summary import (
    Answers,
    DriftSummary,
    FindingAnswers,
    ModelFacts,
    groups_of,
)
from overread.ingest.images.header import age_group, read_header
from overread.ingest.images.render import render

DRAWS = 200
BASELINE = 400
PERIODS = (50, 150, 400)
FINDINGS = 14
SHIFTS: Mapping[str, Mapping[str, Any]] = {
    "Nothing": {},
    "Nothing, after an enriched baseline": {},
    "Women, 50% to 70%": {"women": 0.7},
    "Ten years older": {"age": 65},
    "AP views, 30% to 50%": {"ap": 0.5},
    "One finding's false alarms, 10% to 25%": {"alarms": 0.25},
    "The same, after an enriched baseline": {"alarms": 0.25},
}

random = np.random.default_rng(0)


def summary_of(patients: int, **parts: Any) -> DriftSummary:
    return DriftSummary(run="", patients=patients, model=ModelFacts(kind="drafts"), **parts)


def simulated(
    n: int,
    *,
    women: float = 0.5,
    age: int = 55,
    ap: float = 0.3,
    alarms: float = 0.1,
    enriched: bool = False,
) -> DriftSummary:
    """Draw patients at a prevalence of 8%, or of 50% if enriched, for a 90% sensitive model."""

    def groups(**shares: float) -> Any:
        return groups_of(random.choice(list(shares), n, p=list(shares.values())).tolist())

    def answers(false_alarms: float) -> FindingAnswers:
        sick = int(random.binomial(n, 0.5 if enriched else 0.08))
        return FindingAnswers(
            present=Answers(patients=sick, positive=random.binomial(sick, 0.9)),
            absent=Answers(patients=n - sick, positive=random.binomial(n - sick, false_alarms)),
            prevalence=random.normal(0.08, 0.005) if enriched else None,
            prevalence_error=0.005 * enriched,
        )

    steps = np.rint(random.normal(0, 8, (len(FEATURES), min(n, MOST_IMAGES)))).astype(int).tolist()
    return summary_of(
        n,
        is_enriched=enriched,
        case_mix={
            "sex": groups(F=women, M=1 - women),
            "age": groups_of(map(age_group, random.normal(age, 17, n).clip(0, 99))),
        },
        acquisition={"view": groups(AP=ap, PA=1 - ap), "scanner": groups(A=0.6, B=0.3, C=0.1)},
        images=dict(zip(FEATURES, map(Counter, steps), strict=True)),
        answers={str(f): answers(0.1 if f else alarms) for f in range(FINDINGS)},
    )


def noisier(image: Image.Image) -> Image.Image:
    greys = np.asarray(image) + random.normal(0, 5, image.size[::-1])
    return Image.fromarray(greys.clip(0, 255).astype(np.uint8))


def cropped(image: Image.Image) -> Image.Image:
    return ImageOps.crop(image, image.width // 10).resize(image.size)


EDITS: Mapping[str, Callable[[Image.Image], Image.Image]] = {
    "Nothing": lambda image: image,
    "Inverted": ImageOps.invert,
    "Darker, by a gamma of 1.5": lambda image: image.point(lambda g: 255 * (g / 255) ** 1.5),
    "Noise of 5 greys": noisier,
    "Blurred by 2 pixels": lambda image: image.filter(ImageFilter.GaussianBlur(2)),
    "A tenth cut from each side, and enlarged again": cropped,
    "Mirrored": ImageOps.mirror,
    "Upside down": ImageOps.flip,
}


def films_in(folder: Path) -> list[tuple[Mapping[str, str], dict[str, dict[str, int]]]]:
    """Return each patient's groups, and the features of one film under each edit."""
    found = {}
    for path in sorted(each for each in folder.rglob("*") if each.is_file()):
        header = read_header(dataset := pydicom.dcmread(path))
        if header.patient not in found:
            image = render(dataset).image
            edited = {name: measure(edit(image)) for name, edit in EDITS.items()}
            found[header.patient] = header.groups, edited
    return list(found.values())


def half(films: Sequence[Any], edit: str = "Nothing", share: float = 1) -> DriftSummary:
    shown = [own[edit if n < share * len(films) else "Nothing"] for n, (_, own) in enumerate(films)]
    return summary_of(
        len(films),
        case_mix={name: groups_of(own[name] for own, _ in films) for name in ("age", "sex")},
        acquisition={"view": groups_of(own["view"] for own, _ in films)},
        images={name: Counter(each[name] for each in shown) for name in FEATURES},
    )


def halves_differ(films: Sequence[Any], edit: str, share: float) -> bool:
    order, middle = [films[n] for n in random.permutation(len(films))], len(films) // 2
    return bool(compare_drift(half(order[:middle]), half(order[middle:], edit, share)).warnings)


def period_differs(shift: str, patients: int) -> bool:
    baseline = simulated(BASELINE, enriched="enriched" in shift)
    return bool(compare_drift(baseline, simulated(patients, **SHIFTS[shift])).warnings)


def main(folder: Path | None) -> None:
    def rate(warns: Callable[..., bool], *arguments: object) -> str:
        return f"{np.mean([warns(*arguments) for _ in range(DRAWS)]):.1%}"

    print(f"| Shift | {' | '.join(f'{n} patients' for n in PERIODS)} |")
    for shift in SHIFTS:
        print(f"| {shift} | {' | '.join(rate(period_differs, shift, n) for n in PERIODS)} |")
    if folder:
        films = films_in(folder)
        print(f"\n| Edit, in halves of {len(films)} patients | Every film | A fifth of them |")
        for edit in EDITS:
            print(
                f"| {edit} | {' | '.join(rate(halves_differ, films, edit, s) for s in (1, 0.2))} |"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
