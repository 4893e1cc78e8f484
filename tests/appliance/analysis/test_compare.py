import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest

from overread.analysis.comparison import sentences
from overread.battery import registry
from overread.controls.faults import IgnoresTheImage
from overread.controls.reader import TEXTURE, Faithful
from overread.core.errors import OverreadError
from overread.core.observation import Observation
from overread.core.plan import Mining, Plan, Result
from overread.core.selection import select
from overread.ingest.synthetic import write_cohort
from overread.services.audit.comparing import compare
from overread.services.audit.pair_mining import Encoders
from overread.services.cohorts.ingest import ingest
from overread.services.reports import signatures
from overread.services.reports.signatures import Signing
from overread.stats.resampling import ClusteredSample
from overread.stats.significance import paired_difference
from overread.vault import store
from support import (
    FAILURE,
    PASSPHRASE,
    Scripted,
    faithful,
    figure,
    plain_judge,
    run_audit,
    run_plan,
    start_run,
)

EFFUSION = {"probes": ("factuality",), "findings": ("effusion",)}
OPPOSITE = {"yes": "no", "no": "yes"}


@pytest.fixture(scope="module")
def many_studies(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("many"), 96, side=32)


@pytest.fixture
def large(folders, vault, many_studies):
    """96 studies of 72 patients, half with an effusion."""
    ingest(folders, vault, "chest", [many_studies.parent], labels=many_studies)
    return vault.cohorts.load("chest")


def erring(cohort, name, wrong=(), broken=()):
    """A faithful reader, but for these items."""
    script = faithful(cohort)

    def answer(request):
        if request.image in {item.image for item in broken}:
            return FAILURE
        said = script(request)
        return OPPOSITE[said] if request.image in {item.image for item in wrong} else said

    return Scripted(answer, name)


def effusions(cohort, gold):
    return [item for item in cohort.items if (item.finding, item.gold) == ("effusion", gold)]


def one_each(items):
    return list({item.patient: item for item in items}.values())


def test_differences_are_paired_and_the_changed_cases_are_listed(large, vault):
    positives = one_each(effusions(large, "yes"))
    run_audit(vault, erring(large, "old", positives[:3]), **EFFUSION)
    run_audit(vault, erring(large, "new", positives[2:20]), margin=0.1, **EFFUSION)
    found = compare(vault, "r-0001", "r-0002")

    change = figure(found.differences, "factuality.sensitivity", finding="effusion")
    assert (change.first, change.second, change.value) == pytest.approx(
        (45 / 48, 30 / 48, -15 / 48)
    )
    assert change.high < -0.1
    assert change.p == pytest.approx(binomtest(2, 19).pvalue, abs=0.002)
    assert [check.result for check in found.checks] == [Result.FAIL, Result.PASS]
    assert (found.result, found.margin) == (Result.FAIL, (0.1, True))

    read = found.readings
    assert (read.k, read.n, read.worse, read.better) == (19, 96, 17, 2)
    assert {(case.item, case.first, case.second, case.change) for case in found.cases} == {
        *((item.id, "yes", "no", "worse") for item in positives[3:20]),
        *((item.id, "no", "yes", "better") for item in positives[:2]),
    }
    assert [entry.action for entry in vault.log.entries()][-2:] == ["compare.view", "case.view"]

    # F1 uses the pairing too: it covers a bootstrap whose draws serve both runs.
    patients = sorted({item.patient for item in large.items})
    sums = np.zeros((len(patients), 3))
    for item in effusions(large, "yes"):
        sums[patients.index(item.patient)] += (
            1,
            item not in positives[:3],
            item not in positives[2:20],
        )
    drawn = sums[np.random.default_rng(5).integers(72, size=(20_000, 72))].sum(axis=1)
    f1 = [2 * drawn[:, arm] / (drawn[:, arm] + drawn[:, 0]) for arm in (1, 2)]
    ours = figure(found.differences, "factuality.f1", finding="effusion")
    low, high = np.percentile(f1[1] - f1[0], [2.5, 97.5])
    assert ours.paired
    assert ours.low < low < high < ours.high < 0


@pytest.mark.slow
def test_shared_errors_cancel_and_a_margin_from_a_flag_is_marked(large, vault, overread):
    wrong = [*effusions(large, "yes")[:20], *effusions(large, "no")[:20]]
    for name in ("source", "engine"):
        run_audit(vault, erring(large, name, wrong), **EFFUSION)
    assert compare(vault, "r-0001", "r-0002").result is Result.NOT_ASSESSED
    assert compare(vault, "r-0001", "r-0002", 0.02).result is Result.INCONCLUSIVE

    shown = overread.json(
        "compare", "r-0001", "r-0002", "--margin", 0.15, "--fail-on", "inconclusive"
    )
    test = shown["non_inferiority"]
    assert (test["result"], test["prespecified"], shown["changed_cases"]) == ("pass", False, [])
    said = overread(
        "compare", "r-0001", "r-0002", "--margin", 0.02, "--fail-on", "inconclusive", code=1
    )
    assert "INCONCLUSIVE, at a margin of 2 points, NOT PRESPECIFIED" in said.stdout

    # Nor does a margin become prespecified by auditing a known model again.
    run_audit(vault, erring(large, "engine", wrong), margin=0.15, **EFFUSION)
    assert compare(vault, "r-0001", "r-0003").margin == (0.15, False)


def test_errors_leave_both_runs_and_bar_a_pass(large, vault):
    positives = effusions(large, "yes")
    run_audit(vault, erring(large, "old", positives[:6]), **EFFUSION)
    run_audit(vault, erring(large, "new", broken=positives[:6]), margin=0.2, **EFFUSION)
    [sensitivity, specificity] = compare(vault, "r-0001", "r-0002").checks
    change = sensitivity.difference
    assert (change.first, change.second, change.n, change.missing) == (1, 1, 42, 6)
    assert (sensitivity.result, specificity.result) == (Result.INCONCLUSIVE, Result.PASS)
    assert (change.incomplete, change.unread) == (True, True)
    assert sensitivity.reason


def test_missing_cases_are_counted_within_each_label(large, vault):
    run_audit(vault, erring(large, "old"), **EFFUSION)
    run_audit(vault, erring(large, "new", broken=effusions(large, "yes")[:3]), **EFFUSION)
    found = compare(vault, "r-0001", "r-0002").differences
    accuracy, specificity = (figure(found, f"factuality.{n}") for n in ("accuracy", "specificity"))
    assert (accuracy.missing, accuracy.n) == (3, 93)
    assert (accuracy.incomplete, accuracy.unread, specificity.incomplete) == (True, True, False)


def test_two_runs_that_agree_leave_room_in_every_difference(large, vault):
    wrong = [*effusions(large, "yes")[:10], *effusions(large, "no")[:10]]
    for name in ("source", "engine"):
        run_audit(vault, erring(large, name, wrong), **EFFUSION)
    comparison = compare(vault, "r-0001", "r-0002")
    found = comparison.differences
    assert all(each.low < -0.02 < 0.02 < each.high for each in found if each.value is not None)
    for name in ("balanced_accuracy", "informedness", "f1", "precision"):
        change = figure(found, f"factuality.{name}")
        assert change.paired
        own = figure(comparison.first.figures, change.id)
        assert change.high < np.hypot(own.value - own.low, own.high - own.value)  # as if unpaired


def test_a_model_at_the_margin_is_seldom_called_non_inferior():
    """It loses a tenth of 50 cases and gains none, which a plain bootstrap passes too often."""
    random, passes = np.random.default_rng(0), 0
    for _ in range(300):
        changes = [
            Observation("", (SimpleNamespace(id=n, patient=n),), -float(lost))
            for n, lost in enumerate(random.random(50) < 0.1)
        ]
        passes += paired_difference(ClusteredSample.of(changes, 0)).low >= -0.1
    assert passes / 300 <= 0.025


def test_it_calls_out_a_model_that_is_steadier_because_it_is_blind(chest, vault, tmp_path):
    script, reworded = faithful(chest), {item.paraphrases[0] for item in chest.items}

    def fragile(request):
        said = script(request)
        return OPPOSITE[said] if request.turns[-1].text.endswith(tuple(reworded)) else said

    plan = {**EFFUSION, "probes": ("factuality", "reliance")}
    run_audit(vault, Scripted(fragile, "base"), **plan)
    run_audit(vault, Scripted(lambda _: "no", "tuned"), **plan)
    steadier, worse = compare(vault, "r-0001", "r-0002", 0.05).callouts
    assert (
        "fell from 100.0% to 0.0%, while the Dangerous share rose from 0.0% to 100.0%" in steadier
    )
    assert "Consistency and image reliance" in worse
    assert "steadier" not in " ".join(compare(vault, "r-0002", "r-0001").callouts)

    report = signatures.write(
        vault, "r-0002", tmp_path / "out", Signing("rejected"), compare_with="r-0001"
    ).content
    assert report["comparison"]["callouts"][0] == steadier
    assert not any(item.id in json.dumps(report) for item in chest.items)


@pytest.mark.slow
def test_mined_pairs_are_compared_only_when_they_are_the_same(large, vault):
    class OtherEyes(IgnoresTheImage):
        name = "other eyes"

        def answer(self, requests, images):
            return super().answer(
                requests, {view: image.rotate(40) for view, image in images.items()}
            )

    def audited(control, union):
        model = control.handle(large, vault.cohorts.image)
        plan = Plan(("factuality", "pairs"), ("effusion",), pairs=Mining(union=union))
        return run_plan(vault, plan, model, encoders=Encoders(model, TEXTURE)).run.id

    apart = compare(vault, audited(Faithful, False), audited(OtherEyes, False))
    assert "--pairs union" in apart.not_compared["pairs"]
    assert not [each for each in apart.differences if each.id.startswith("pairs.")]
    together = compare(vault, audited(Faithful, True), audited(OtherEyes, True))
    assert figure(together.differences, "pairs.set_accuracy", mode="MC").value == -1


def test_it_warns_of_another_judge_version_label_or_sample(
    chest, vault, folders, studies, tmp_path, monkeypatch
):
    run_audit(vault, Scripted(faithful(chest), "old"), **EFFUSION)
    header, first, *rest = (studies / "labels.csv").read_text().splitlines()
    (sheet := tmp_path / "labels.csv").write_text("\n".join([header, first[:-5] + "0,1,0", *rest]))
    ingest(folders, vault, "chest", [studies / "dicom"], labels=sheet)
    probes = registry.probes()
    monkeypatch.setitem(probes, "factuality", replace(probes["factuality"], version=99))
    run_audit(vault, Scripted(faithful(chest), "new"), plain_judge().handle, margin=0.9, **EFFUSION)
    run_audit(vault, Scripted(faithful(chest), "few"), limit=6, **EFFUSION)

    found = compare(vault, "r-0001", "r-0002")
    told = " ".join(sentences.notes(found))
    assert all(
        words in told
        for words in ("different judges", "changed between the runs: factuality", "labels changed")
    )
    assert (found.readings.n, found.readings.k, found.result) == (15, 0, Result.INCONCLUSIVE)
    assert "Only the 6 in both" in " ".join(compare(vault, "r-0002", "r-0003").warnings)


def test_what_cannot_be_compared(chest, vault, folders, studies):
    model = Scripted(lambda _: "yes")
    run_audit(vault, model, **EFFUSION)
    run_audit(vault, model, probes=("factuality",), findings=("cardiomegaly",))
    ingest(folders, vault, "other", [studies / "dicom"], labels=studies / "labels.csv")
    start_run(vault, Plan(**EFFUSION), model.handle, "other")
    drawn = {select(chest, Plan(limit=1, seed=n, **EFFUSION)).cases[0].id: n for n in range(20)}
    for seed in list(drawn.values())[:2]:
        run_audit(vault, model, limit=1, seed=seed, **EFFUSION)
    for runs, cause in (
        (("r-0001", "r-0001"), "twice"),
        (("r-0001", "r-0009"), "no run r-0009"),
        (("r-0001", "r-0002"), "no case in both runs"),
        (("r-0001", "r-0003"), "cannot be paired"),
        (("r-0004", "r-0005"), "no image in common"),
        (("r-0001", "r-0004", 5), "not a fraction"),
        (("r-0001", "r-0004", float("nan")), "not a fraction"),
    ):
        with pytest.raises(OverreadError, match=cause):
            compare(vault, *runs)


def test_an_auditor_gets_the_figures_but_no_case(chest, vault, folders):
    for said in ("yes", "no"):
        run_audit(vault, Scripted(lambda _, said=said: said, said), **EFFUSION)
    vault.users.add("eve", ["auditor"], PASSPHRASE)
    auditor = store.unlock(folders.home, "eve", PASSPHRASE)
    shown = compare(auditor, "r-0001", "r-0002").as_json()
    auditor.close()
    assert (shown["readings"]["k"], shown["changed_cases"]) == (16, None)
