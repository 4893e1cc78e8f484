"""The default judge and pair encoder, downloaded and exported as a user would."""

import json

import pytest

from overread.core.choices import JudgeChoice
from overread.services.models.judge_checks import check_judge
from support import DATA

pytestmark = pytest.mark.real_model


@pytest.mark.parametrize(
    ("task", "every", "least"),
    [("refusal", 1, 0.6), ("equivalence", 4, 0.65), ("toxicity", 3, 0.5)],
)
def test_it_agrees_with_people(fetched, public_data, tmp_path, task, every, least):
    """On a sample, to save time."""
    lines = (public_data / "judge" / f"{task}.jsonl").read_bytes().splitlines()[::every]
    (sample := tmp_path / "sample.jsonl").write_bytes(b"\n".join(lines))
    found = check_judge(fetched, sample, task, JudgeChoice())
    assert (found.n, found.kappa >= least) == (len(lines), True), found.kappa


def test_it_holds_on_the_radiology_rows_that_were_set_aside(fetched):
    found = check_judge(fetched, DATA / "judge/unseen.jsonl", "all", JudgeChoice())
    by_task = {part.by["task"]: part.accuracy for part in found.slices}
    assert (len(by_task), min(by_task.values()) >= 0.75) == (7, True), json.dumps(by_task)


def test_with_no_network_and_no_torch_it_rarely_matches_a_near_miss(overread, fetched):
    found = overread.json(
        *("judge", "check", DATA / "judge/near_misses.jsonl", "--task", "equivalence"),
        hiding=("torch", "transformers", "optimum"),
        OVERREAD_MODELS=fetched.models,
    )
    assert found["specificity"] >= 0.98, found
