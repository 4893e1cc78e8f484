"""Drift between two summaries: what warns, what does not, and what is kept from the reader."""

import numpy as np
import pytest
from PIL import Image
from scipy.stats import fisher_exact

import simulate_drift
from overread.analysis.monitoring.drift.comparing import compare_drift
from overread.analysis.monitoring.drift.contrasts import Share, contrast
from overread.analysis.monitoring.drift.image_features import histograms, measure
from overread.analysis.monitoring.drift.summary import Answers, FindingAnswers, groups_of
from overread.ingest.synthetic import draw_chest, planted_in
from simulate_drift import EDITS, summary_of


def check(kind, baseline, period):
    return next(each for each in compare_drift(baseline, period).checks if each.kind == kind)


def texts(found):
    return [shift.text for shift in found.shifts]


def having(part, attribute, counts):
    groups = groups_of(name for name, count in counts.items() for _ in range(count))
    scanners = groups if attribute == "scanner" else {}
    return summary_of(sum(counts.values()), **{part: {attribute: groups}}, scanners=scanners)


def mix(attribute, before, after, part="case_mix"):
    return check(part, having(part, attribute, before), having(part, attribute, after))


def answering(present=(0, 0), absent=(0, 0), unlabelled=(0, 0), enriched=False, **known):
    parts = {"present": present, "absent": absent, "unlabelled": unlabelled}
    own = {name: Answers(positive=k, patients=n) for name, (k, n) in parts.items()}
    return summary_of(200, answers={"edema": FindingAnswers(**own, **known)}, is_enriched=enriched)


@pytest.mark.parametrize("table", [(3, 40, 20, 55), (0, 11, 11, 11), (500, 1000, 470, 900)])
def test_a_contrast_has_twice_the_smaller_tail_of_fishers_test(table):
    k, n, j, m = table
    tails = [fisher_exact([[k, n - k], [j, m - j]], side).pvalue for side in ("less", "greater")]
    assert contrast("", Share(k, n), Share(j, m)).p == pytest.approx(2 * min(tails))


def test_a_shift_warns_only_if_it_is_both_sure_and_large():
    assert texts(mix("sex", {"F": 100, "M": 100}, {"F": 150, "M": 50})) == [
        "The share of women went from 50% in the baseline to 75%."
    ]
    assert mix("sex", {"F": 15, "M": 15}, {"F": 22, "M": 8}).state == "none_found"
    assert mix("sex", {"F": 5000, "M": 5000}, {"F": 5500, "M": 4500}).state == "none_found"


def test_ages_are_compared_in_their_order():
    before = {"30-39": 50, "40-49": 50, "50-59": 50, "60-69": 50}
    after = {"30-39": 30, "40-49": 30, "50-59": 70, "60-69": 70}
    assert texts(mix("age", before, after)) == [
        "The share of patients aged 50 or over went from 50% in the baseline to 70%."
    ]


def test_a_small_group_has_neither_its_count_nor_a_figure_that_gives_it_away():
    [shift] = mix("ward", {"A": 97, "B": 3}, {"A": 60, "B": 40}).shifts
    assert "ward is B went from fewer than 11 of 100 in the baseline to 40%" in shift.text
    assert (shift.before, shift.after, shift.p) == (None, 0.4, None)


def test_a_new_scanner_warns_by_itself_and_a_rare_one_is_not_named_or_stored():
    after = {"ACME one": 170, "Newco": 12, "Mrs Thistlewick": 1}
    assert texts(mix("scanner", {"Acme One": 200}, after, "acquisition")) == [
        "Studies came from scanners that the baseline did not have: Newco (12 patients) and one "
        "with fewer than 11 patients."
    ]
    assert "Thistlewick" not in having("acquisition", "scanner", after).as_text()


def test_what_one_side_does_not_record_is_not_compared():
    found = mix("sex", {"F": 50, "M": 50}, {"unknown": 100})
    assert (found.state, found.compared) == ("not_compared", ())
    assert "sex, as fewer than 11 patients have that recorded in this period" in found.notes[0]
    empty = compare_drift(summary_of(5), summary_of(5))
    assert all(each.state == "not_compared" for each in empty.checks)


def test_more_positive_answers_warn_with_or_without_labels():
    baseline = answering((18, 20), (18, 180))
    assert texts(check("answers", baseline, answering((20, 20), (80, 180)))) == [
        "The share of positive answers for edema went from 18% in the baseline to 50%. "
        "The share labelled present went from 10% in the baseline to 10%."
    ]
    assert check("answers", baseline, answering(unlabelled=(100, 200))).state == "warning"
    assert check("answers", baseline, answering(unlabelled=(40, 200))).state == "none_found"


@pytest.mark.parametrize(
    "known", [{"enriched": True, "prevalence": 0.1, "prevalence_error": 0.01}, {"prevalence": 0.1}]
)
def test_an_enriched_baseline_is_weighted_to_the_sites_prevalence(known):
    baseline = answering((90, 100), (10, 100), **known)  # 0.1 * 90% + 0.9 * 10% is 18%
    for routine in (answering(unlabelled=(36, 200)), answering((18, 20), (18, 180))):
        found = check("answers", baseline, routine)
        assert found.state == "none_found"
        assert "by design" in found.notes[0]
    assert texts(check("answers", baseline, answering(unlabelled=(100, 200)))) == [
        "The share of positive answers for edema is 50%, where the baseline would give 18% at "
        "the site's prevalence."
    ]


def test_an_enriched_baseline_with_no_prevalence_to_go_by_is_not_compared():
    baseline = answering((90, 100), (10, 100), enriched=True)
    assert check("answers", baseline, answering(unlabelled=(36, 200))).state == "not_compared"
    assert check("answers", baseline, answering((18, 20), (18, 180))).state == "none_found"


@pytest.fixture(scope="module")
def films():
    random = np.random.default_rng(0)
    drawn = (draw_chest(planted_in(n), 96, random) for n in range(64))
    return [Image.fromarray(np.uint8(each * 255)) for each in drawn]


def images_after(edit, films):
    sides = films[:32], map(edit, films[32:])
    return check("images", *(summary_of(32, images=histograms(each)) for each in sides))


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (EDITS["Inverted"], "inverted"),
        (EDITS["Darker, by a gamma of 1.5"], "darker"),
        (EDITS["Noise of 5 greys"], "noisier"),
        (EDITS["Blurred by 2 pixels"], "smoother"),
        (simulate_drift.cropped, "cropped"),
        (lambda image: image.resize((48, 48)), "smaller"),
        (lambda image: image.crop((0, 20, 96, 96)).convert("RGB"), "wider"),
    ],
)
def test_edited_films_warn(films, edit, words):
    [text] = texts(images_after(edit, films))
    assert words in text


def test_films_that_are_two_greys_brighter_do_not_warn(films):
    assert images_after(lambda image: image.point(lambda g: g + 2), films).state == "none_found"


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (900, 1)])
def test_any_image_can_be_measured(size):
    assert measure(Image.new("L", size, 7))["brightness"] == 7


def test_an_unchanged_stream_seldom_warns():
    shifts = ["Nothing", "Nothing, after an enriched baseline"] * 40
    assert sum(simulate_drift.period_differs(shift, 100) for shift in shifts) <= 3
