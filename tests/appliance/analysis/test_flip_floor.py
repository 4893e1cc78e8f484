import csv
import io
import math
from dataclasses import replace

import pytest

from overread.analysis.flip_floor import DOUBTFUL_FAILURE
from overread.core.messages import NextToken, Reply
from overread.core.plan import Criterion, Plan
from overread.core.provenance import NeighbourShift, ParityPass
from overread.report.csv_export import as_csv
from overread.report.public_results import public_criteria, public_figures
from overread_models.parity import EXACT
from support import Scripted, as_local, faithful, figure, run_plan, served

SHIFT = NeighbourShift(
    questions=24,
    changed_answers=1,
    texts=6,
    changed_texts=2,
    max_margin_shift=0.25,
    mean_margin_shift=0.1,
)
PLAN = Plan(probes=("reliance",), criteria=(Criterion("reliance.flip_rate", max=0.05),))


def passed(neighbours):
    counts = dict.fromkeys(("errors", "changed_answers", "changed_texts"), 0)
    shifts = ("max_margin_shift", "mean_margin_shift", "max_log_probability_shift")
    about = {"runtime": "onnx-cpu", "identity": "x", "limits": EXACT, "requests": 18}
    return ParityPass(
        **about, **counts, **dict.fromkeys(shifts, 0), first_error=None, neighbours=neighbours
    )


def wavering(chest, margins, neighbours=SHIFT, name="wavering"):
    """It is right, but on one paraphrase of some images it is wrong by their given margin.

    For a margin of None, the options have next to no probability and the text is right.
    """
    right = faithful(chest)
    last = tuple(item.paraphrases[-1] for item in chest.items)
    by_image = {case.image: margin for case, margin in zip(chest.cases, margins, strict=False)}

    def script(request):
        said = right(request)
        if request.image not in by_image or not request.prompt.endswith(last):
            return said
        is_scored, margin = isinstance(request.want, NextToken), by_image[request.image]
        if margin is None:
            return Reply(scores=(-20.0, -20.1)) if is_scored else said
        other, high = "no" if said == "yes" else "yes", -math.log1p(math.exp(-margin))
        if is_scored:
            return Reply(scores=tuple(high - margin * (o != other) for o in request.want.options))
        return other

    return as_local(Scripted(script, name), parity=passed(neighbours))


def flip_rows(results):
    text = as_csv(results, public_figures(results), public_criteria(results)).decode("utf-8-sig")
    return {
        (r["id"], r["flip_floor"]) for r in csv.DictReader(io.StringIO(text)) if r["flip_floor"]
    }


def test_the_floor_is_the_share_of_questions_within_the_shift(chest, vault):
    # Each image has 3 questions. Of 16, three are within 0.25, one is not, one has no margin.
    results = run_plan(vault, PLAN, wavering(chest, [0.1, 0.2, 0.24, 0.3, None]).handle)
    floor, rate = results.flip_floor, figure(results.figures, "reliance.flip_rate")
    assert (rate.k, rate.n) == (12, 48)
    assert (floor.value, floor.without_margin, floor.questions) == (9 / 48, 3 / 48, 48)
    assert "18.8%" in results.remarks("reliance")[-1]
    assert results.as_record().as_json()["flip_floor"]["neighbours"]["max_margin_shift"] == 0.25
    public = floor.rounded_up()
    assert (public.value, public.without_margin, public.questions) == (0.19, 0.07, None)
    said = "19% of questions, and not known for 7%"
    assert flip_rows(results) == {
        ("reliance.flip_rate", said),
        ("reliance.pairwise_flip_rate", said),
    }


def test_an_answer_whose_text_overrules_its_scores_has_no_margin(chest, vault):
    """The spellings of one option can together outweigh the single token that the model writes."""
    right, last = faithful(chest), tuple(item.paraphrases[-1] for item in chest.items)
    films = {case.image for case in chest.cases[:4]}

    def script(request):
        said = right(request)
        is_text = not isinstance(request.want, NextToken)
        if is_text and request.image in films and request.prompt.endswith(last):
            return "no" if said == "yes" else "yes"
        return said

    results = run_plan(vault, PLAN, as_local(Scripted(script), parity=passed(SHIFT)).handle)
    assert figure(results.figures, "reliance.flip_rate").k == 12
    assert (results.flip_floor.value, results.flip_floor.without_margin) == (0, 12 / 48)


def test_it_changes_no_result_and_says_where_it_could_explain_one(chest, vault):
    near, clear = (
        run_plan(vault, PLAN, wavering(chest, [margin] * 8, name=str(margin)).handle)
        for margin in (0.1, 2.0)
    )
    assert (near.flip_floor.value, clear.flip_floor.value) == (0.5, 0)
    assert near.decisions[0].result == clear.decisions[0].result == "fail"
    doubt = " ".join(DOUBTFUL_FAILURE)
    assert (doubt in near.cautions, doubt in clear.cautions) == (True, False)


@pytest.mark.parametrize("why", ["a server decides", "did not measure it"])
def test_what_was_not_measured_is_never_zero(chest, vault, why):
    handle = wavering(chest, [0.1], neighbours=None).handle
    if "server" in why:
        handle = replace(handle, info=served("model", "http://127.0.0.1:1"))
    results = run_plan(vault, PLAN, handle)
    assert results.flip_floor.value is None
    assert why in results.remarks("reliance")[-1]
    assert {said for _, said in flip_rows(results)} == {"not measured"}
    assert results.as_record().halved_batches == (None if "server" in why else 0)
