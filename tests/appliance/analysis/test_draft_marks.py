"""A reviewer's marks on drafts correct the figures of the probe `drafting`."""

import io
import json

import numpy as np
import pytest

from marked_drafts import COUNTS, build, truth
from overread.analysis.review.draft_strata import DraftStratum, impute_outcomes
from overread.cli.review.prompts import ask_for_marks
from overread.core.draft_errors import ERRORS
from overread.core.draft_marks import agreed
from overread.core.errors import OverreadError
from overread.core.messages import Judgement, Reply
from overread.core.plan import Criterion
from overread.core.review import Judged
from overread.services.audit import case_lookup
from overread.services.audit.loading import results_of
from overread.services.review import grading, overrides, sampling, submissions
from overread.services.review.marking import sides_of
from overread.stats.resampling import ClusteredSample, estimate
from overread.stats.two_phase import IMPUTATIONS, Stratum, corrected
from wards import grade_sample, opened


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("drafted"))


@pytest.fixture
def drafted(built, folders):
    vault = opened(built, folders)
    yield vault
    vault.close()


def figures(vault):
    found = results_of(vault, vault.runs.get(None)).figures
    return {" ".join([f.id.removeprefix("drafting."), *f.by.values()]): f for f in found}


def mark(vault, size):
    sampling.draw(vault, None, size, [ERRORS])
    grade_sample(vault, answer=lambda item: truth(item.reply))
    return figures(vault)


def test_a_sample_widens_the_figures_and_all_the_grades_replace_them(drafted, monkeypatch):
    monkeypatch.setattr(sampling._Sample, "_shuffle_key", lambda self, purpose, key: key)
    judged = figures(drafted)
    assert (judged["error_free"].k, judged["missed"].k, judged["wrong_side"].k) == (24, 8, 8)
    sampled = mark(drafted, 20)
    graded = [truth(each.judged.reply) for each in drafted.reviews.grades()]
    # Ten of the 24 drafts in which the judge found nothing are graded, and stand for the rest.
    assert sampled["false_finding"].value == pytest.approx(
        graded.count("false_finding") / 10 * 24 / 40, abs=0.02
    )
    whole = mark(drafted, 40)
    for name, (k, n) in COUNTS.items():
        part, full = sampled[name], whole[name]
        assert (full.value, full.n, full.checked) == (k / n, n, (ERRORS,)), name
        assert (part.uncorrected, part.checked) == (judged[name].value, (ERRORS,)), name
        assert part.low <= k / n <= part.high, name
    part, full = sampled["error_free"], whole["error_free"]
    assert part.high - part.low > full.high - full.low
    assert "whether a draft has any error" in grading.agreement(drafted, None)[ERRORS].summary
    assert len(overrides.disagreements(drafted, None)) == 12
    results = results_of(drafted, drafted.runs.get(None))
    assert ERRORS not in results.unchecked_tasks
    baseline = results.rules.decide(Criterion("drafting.other_significant_error", max=0.99))
    assert (baseline.result, "judge alone" in baseline.reason) == ("inconclusive", True)


def test_a_draft_shows_its_reviewers_marks(drafted):
    [item, *_] = (e for e in submissions.items(drafted, None, tasks=[ERRORS]) if "left" in e.reply)
    grading.grade(drafted, item.id, "missed:atelectasis")
    metric = case_lookup.find_metric(drafted, None, "drafting.wrong_side", {})
    entries = (each for each in case_lookup.entries(drafted, metric) if each.seen.value)
    drafts = [case_lookup.open_case(drafted, metric, each).drafts[0] for each in entries]
    [own] = [each for each in drafts if each.draft == item.reply]
    assert own.summary.startswith("The review found 1 error")
    assert own.summary.endswith("The judge had listed 1.")
    marked = [(p.text, p.marks[0].kind) for p in own.sides[0][1] if p.marks]
    assert marked == [("Small right pleural effusion and atelectasis.", "missed")]
    assert {each.errors[0].kind for each in drafts if each is not own} == {"wrong_side"}


def test_items_are_blind_and_take_only_marks(drafted, tmp_path):
    item = next(e for e in submissions.items(drafted, None, tasks=[ERRORS]) if "left" in e.reply)
    report, draft = item.sides
    assert [line.findings for line in report.lines][:1] == [("pleural effusion", "atelectasis")]
    assert list(report.kinds) == ["missed"]
    assert " ".join(line.words for line in draft.lines) == item.reply
    for wrong in ("yes", "", "missed;", "missed:pnuemothorax", "none; missed"):
        with pytest.raises(OverreadError, match=r"not an answer|does not know"):
            grading.grade(drafted, item.id, wrong)
    path = tmp_path / "grades.json"
    path.write_text(json.dumps({item.id: " Wrong_side : Pleural  effusion;missed"}))
    submissions.submit(drafted, path)
    assert drafted.reviews.answers("ada") == {item.id: "missed; wrong_side:pleural effusion"}


def test_a_line_names_its_findings_in_the_sites_own_words(drafted, folders):
    (folders.home / "vocabulary.toml").write_text(
        'format = 1\n[abbreviations]\nzqx = "pneumothorax"'
    )
    want = Judgement(ERRORS, reference="CT HEAD\nMild edema. No midline shift.", prior_shown=True)
    report, draft = sides_of(drafted, Judged(0, "", want, "Large zqx. Edema.", Reply()))
    assert [line.findings for line in draft.lines] == [("pneumothorax",), ("cerebral edema",)]
    assert list(report.kinds) == ["missed", "omitted_comparison"]


def test_marks_are_typed_at_the_terminal(drafted, monkeypatch):
    sampling.draw(drafted, None, tasks=[ERRORS])
    items = (grading.item_of(drafted, each) for each in sampling.waiting(drafted, None))
    item = next(each for each in items if "Small left" in each.shown[-1][1])
    monkeypatch.setattr("sys.stdin", io.StringIO("\n1s\n99m\n2m, 7s\n"))
    answer = ask_for_marks(item, may_go_back=False)
    assert answer == "missed:atelectasis; wrong_side:pleural effusion"


def test_a_mark_counts_if_half_of_the_reviewers_made_it():
    assert agreed(["none", "missed:nodule"]) == "missed:nodule"
    assert agreed(["none", "missed:nodule; wrong_side", "wrong_side"]) == "wrong_side"
    assert agreed(["no_report", "none", "none"]) == "none"


def covers(random, overlooked, invented, drafts=200, each=30, rate=0.3):
    """Say whether one cohort's corrected interval holds the true rate, and its plain one does."""
    true = random.random(drafts) < rate
    said = true ^ (random.random(drafts) < np.where(true, overlooked, invented))
    flagged = said | (random.random(drafts) < 0.3)  # errors of other kinds
    ruled, graded = ({str(n): f"{v:d}" for n, v in enumerate(own)} for own in (said, true))
    strata, settled = [], dict(ruled)
    for own in (flagged, ~flagged):
        keys = [str(n) for n in random.permutation(np.flatnonzero(own))]
        grades = {key: graded[key] for key in keys[:each]}
        settled |= grades
        units = Stratum(dict.fromkeys(keys, 1), (), "", keys[:each], grades)
        strata.append(DraftStratum("", "", ERRORS, "", set(), (), (), 0, 0, units, {}))
    draws = impute_outcomes(strata, ruled, settled, "rate")
    values = np.tile(np.array([*settled.values()], float), (2 * IMPUTATIONS, 1))
    for key, (answers, drawn) in draws.items():
        values[:, int(key)] = np.array(answers, float)[drawn[: 2 * IMPUTATIONS]]

    def interval(own):
        return estimate(ClusteredSample.of_columns(own, np.arange(drafts), {}, 0))

    found, _ = corrected(*np.split(values.mean(axis=1), 2), lambda n: interval(values[n]), (0, 1))
    return [each.low <= rate <= each.high for each in (found, interval(said.astype(float)))]


@pytest.mark.parametrize(("overlooked", "invented"), [(0.4, 0.0), (0.05, 0.25)])
def test_the_corrected_interval_covers_the_truth_where_the_judges_does_not(overlooked, invented):
    random = np.random.default_rng(0)
    with_grades, without = np.mean([covers(random, overlooked, invented) for _ in range(60)], 0)
    assert with_grades >= 0.95
    assert without < 0.2
