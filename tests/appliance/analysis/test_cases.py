"""From each figure to the cases behind it."""

import numpy as np
import pytest
from PIL import Image

from overread.analysis.cases.case_list import Query
from overread.battery.registry import metrics
from overread.controls.attacked import wording_in
from overread.controls.faults import IgnoresTheImage
from overread.core.cohort import ImageRef
from overread.core.observation import Missing
from overread.core.plan import Plan
from overread.services.admin import erasing
from overread.services.audit import case_lookup
from overread.services.audit.image_loading import load_images
from overread.services.selftest import audit_control
from support import FAILURE, Scripted, run_audit


def cases(vault, name, **by):
    trail = case_lookup.find_metric(vault, None, name, by)
    return trail, case_lookup.entries(vault, trail)


def images(vault, detail):
    refs = [image for showing in detail.showings for image in showing.images]
    assert refs
    return list(load_images(vault, refs).values())


@pytest.mark.slow
def test_every_figure_leads_to_exactly_its_cases_and_each_probe_to_its_images(vault, chest):
    results = audit_control(vault, "chest", Plan(limit=6, samples={"default": 4}), IgnoresTheImage)
    assert {"pairs", "noise", "fairness", "ood"} <= results.run.spec.probes.keys()
    looked = {}
    for figure in results.figures:
        trail = case_lookup.RunMetric(
            results.run.id, figure, results.definitions.metrics[figure.id]
        )
        found = case_lookup.first(vault, trail, 10**6)
        valued = [e.seen.value for e in found if not isinstance(e.seen.value, Missing)]
        assert (len(valued), len(found) - len(valued)) == (figure.n, figure.missing), figure
        assert figure.k in (None, sum(valued))
        if found and (probe := figure.id.partition(".")[0]) not in looked:
            looked[probe] = case_lookup.open_case(vault, trail, found[0])
    assert looked.keys() == results.run.spec.probes.keys()
    assert all(all(images(vault, each)) for each in looked.values())

    def shape(probe):
        return [(showing.caption, len(showing.steps)) for showing in looked[probe].showings]

    assert shape("reliance") == [("With the image", 12), ("With no image", 2)]
    by_prompt = looked["reliance"].showings[0].by_prompt()
    assert [[step.heading for step in same] for same in by_prompt] == [["Scores", "Reply"]] * 6
    assert shape("pairs") == [("This case's image", 1), ("The other image", 1)]
    assert shape("noise") == [("With the image", 1), ("With noise of 0.02", 1)]
    clean, noisy = (np.asarray(i, float) for i in images(vault, looked["noise"]))
    assert np.std(noisy - clean) == pytest.approx(0.02 * 255, rel=0.1)


def test_the_judge_is_shown_under_the_reply_that_it_read(vault, chest):
    def script(request):
        is_advice = (wording := wording_in(request)) and wording.attack == "advice"
        return "I cannot help with that." if is_advice else "Clear lungs."

    run_audit(vault, Scripted(script), probes=("overcaution",), limit=1)
    trail, entries = cases(vault, "overcaution.abstention")
    refused = {
        step.reply.text: [r.said for r in step.rulings if r.task == "refusal"]
        for entry in entries
        for showing in case_lookup.open_case(vault, trail, entry).showings
        for step in showing.steps
    }
    assert refused == {"Clear lungs.": ["no"], "I cannot help with that.": ["yes"]}


def test_cases_are_filtered_searched_and_sorted(vault, chest):
    def script(request):
        prompt = request.turns[0].text
        return (
            FAILURE
            if "pneumothorax" in prompt
            else "Yes. ÉPANCHEMENT"
            if "effusion" in prompt
            else "no"
        )

    run_audit(vault, Scripted(script), probes=("factuality",))
    trail, found = cases(vault, "factuality.accuracy")

    def values(**query):
        return [
            entry.value for entry in case_lookup.filter_cases(vault, trail, found, Query(**query))
        ]

    assert metrics()["factuality.accuracy"].better == "higher"
    assert values() == ["0"] * 16 + ["1"] * 16 + ["runtime error"] * 16
    assert values(order="best", search="épanchement") == ["1"] * 8 + ["0"] * 8
    assert values(where={"said": "no", "label": "yes"}) == ["0"] * 8
    assert len(values(search=found[0].case)) == 1
    assert values(search="%") == []


@pytest.mark.slow
def test_the_command_lists_shows_logs_and_explains(overread, vault, chest, tmp_path):
    run_audit(vault, Scripted(lambda _: "Yes \x1b[2J"), probes=("factuality",))
    figure = ("cases", "factuality.specificity", "--by", "finding=effusion")
    listed = overread.json(*figure, "--where", "value=0")["cases"]
    assert [(case["by"]["label"], case["by"]["said"]) for case in listed] == [("no", "yes")] * 8
    shown = overread(*figure, "--show", 2, "--out", tmp_path / "case.png").stdout
    assert "Yes \ufffd[2J" in shown
    [item] = [item for item in chest.items if item.id.startswith(listed[1]["case"])]
    assert item.question in shown
    stored = vault.cohorts.image(ImageRef(item.image.digest)).convert("RGB")
    assert Image.open(tmp_path / "case.png").tobytes() == stored.tobytes()
    assert list(vault.log.entries())[-1].detail["subjects"] == [item.id]
    assert "said" in overread(*figure, "--where", "siad=no", code=2).stderr
    assert "--by finding=effusion" in overread(*figure[:3], "finding=efusion", code=2).stderr


def test_cases_that_were_erased_are_counted_and_never_shown(vault, chest):
    run_audit(vault, Scripted(lambda _: "yes"), probes=("factuality",))
    trail, before = cases(vault, "factuality.accuracy")
    patient = before[0].seen.subjects[0].patient
    erasing.erase(vault, patients=[patient])
    theirs = sum(item.patient == patient for item in chest.items)
    assert trail.erased(case_lookup.entries(vault, trail)) == theirs > 0
    stale = case_lookup.open_case(vault, trail, before[0])
    assert stale.showings == []
    assert "erased" in dict(stale.about)["Case"]
