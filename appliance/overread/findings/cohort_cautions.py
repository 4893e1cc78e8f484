"""What a reader must know about the images that a run's figures come from."""

from collections.abc import Iterator

from overread.core.run import Terms


def cohort_cautions(terms: Terms) -> Iterator[str]:
    if terms.plan.limit == terms.cohort["images"] < terms.cohort["out_of"]:
        yield (
            "The images are a sample that favours rare labels, so accuracy, precision and F1 "
            "are not at the cohort's prevalence."
        )
