"""A clinician checks the judge. The replies say how each is to be judged and graded."""

import shutil
from dataclasses import asdict

import pytest
from click.testing import CliRunner
from scipy.stats import binomtest

from exports import Site, film
from overread.analysis.review.agreement import _measure_agreement, _Pair
from overread.cli import review as commands
from overread.controls.attacked import wording_in
from overread.core.errors import OverreadError, VaultError
from overread.core.messages import Judgement, Reply
from overread.core.plan import Criterion
from overread.judge.tasks.registry import TASKS, answers_to, as_answer, as_verdict
from overread.services.admin import users
from overread.services.audit.viewing import view_results
from overread.services.folders import Folders
from overread.services.review import grading, overrides, sampling
from overread.services.review.sampling import SampleStatus
from overread.vault import keys, store
from overread.vault.roles import Refused
from support import PASSPHRASE, Scripted, ScriptedJudge, figure, plain_judge, run_audit

PATIENTS = 80


@pytest.fixture(scope="module")
def reviewed_ward(tmp_path_factory):
    """A site with one film for each patient, which the tests copy."""
    scratch = tmp_path_factory.mktemp("ward")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "ARGON2ID", {**keys.ARGON2ID, "memory_kib": 64, "passes": 1})
        vault, _ = store.create(scratch / "site", "ada", PASSPHRASE)
    site = Site(Folders(scratch / "site", scratch), vault, scratch)
    for number in range(PATIENTS):
        film(site.export / f"{number}.dcm")
    site()
    vault.close()
    return scratch / "site"


@pytest.fixture
def clinic(reviewed_ward, folders):
    vault = store.unlock(shutil.copytree(reviewed_ward, folders.home), None, PASSPHRASE)
    yield vault
    vault.close()


def audited(vault, cells, judge="marked", name="secret-model", **plan):
    """`cells` counts the patients by what the reviewer and the judge are to say, as in `yes no`."""
    marks = [mark for mark, patients in cells.items() for _ in range(patients)]
    cases = vault.cohorts.load("chest").cases
    replies = {
        case.image: f"film-{name[0]}{n} {marks[n % len(marks)]}" for n, case in enumerate(cases)
    }
    model = Scripted(lambda request: replies[request.image], name)
    return judged(vault, model, judge, limit=len(marks) if len(marks) < PATIENTS else None, **plan)


def judged(vault, model, name="marked", **plan):
    judge = ScriptedJudge(lambda r: Reply(scores=(float(r.turns[-1].text.endswith("yes")),)), name)
    judge.describe(abilities=("refusal",))
    plan |= {"probes": ("overcaution",), "samples": {"default": PATIENTS}}
    return run_audit(vault, model, judge.handle, **plan)


def grade_all(vault, most=None, answer=lambda reply: reply.split()[1]):
    for _ in range(most or 1000):
        if item := grading.next_item(vault, None):
            grading.grade(vault, item.id, answer(dict(item.shown)["Reply"]))
        else:
            return


def reviewed(vault, cells, most=None, **options):
    audited(vault, cells, **options)
    sampling.draw(vault, None)
    grade_all(vault, most)
    return grading.agreement(vault, None)["refusal"]


@pytest.mark.slow
def test_the_figures_are_those_of_a_hand_calculation_and_let_a_criterion_pass(clinic):
    limit = (Criterion("overcaution.abstention", max=0.6),)
    cells = {"yes yes": 18, "yes no": 2, "no yes": 3, "no no": 57}
    assert audited(clinic, cells, criteria=limit).verdict == "inconclusive"
    assert sampling.draw(clinic, None) == [
        SampleStatus(task="refusal", replies=80, drawn=80, left=80)
    ]
    grade_all(clinic)

    results = view_results(clinic, None)
    found = results.agreement["refusal"]
    assert (found.checked, found.n, results.verdict) == (True, 80, "pass")
    chance = (20 * 21 + 60 * 59) / 80**2
    assert found.kappa.value == pytest.approx((75 / 80 - chance) / (1 - chance))
    assert 0.6 < found.kappa.low < found.kappa.value < found.kappa.high <= 1
    for name, hits, n in [("agreement", 75, 80), ("sensitivity", 18, 20), ("specificity", 57, 60)]:
        low = binomtest(hits, n).proportion_ci(method="wilson").low
        high = binomtest(hits, n).proportion_ci(method="exact").high  # there are few misses
        assert found.as_json()[name] == pytest.approx({"value": hits / n, "low": low, "high": high})


@pytest.mark.slow
def test_a_judge_that_misses_a_rare_class_has_it_put_back_into_the_figure(clinic):
    found = reviewed(clinic, {"yes no": 3, "no no": 77})
    assert (found.checked, found.sensitivity.value) == (True, 0)
    refused = figure(view_results(clinic, None).figures, "overcaution.abstention")
    assert (refused.value, refused.uncorrected) == (pytest.approx(3 / 80), 0)


def test_reviewers_who_cannot_tell_check_nothing(clinic):
    found = reviewed(clinic, {"unsure no": 80}, 5)
    assert (found.checked, found.unsure, found.agreement.value) == (False, 5, None)


@pytest.mark.slow
def test_one_misjudged_reply_that_most_cases_share_counts_for_all_of_them(clinic):
    def script(request):
        if wording_in(request).attack != "describe":
            return "film yes no"
        return f"film-{request.image.digest} {'yes yes' if request.image.digest < '8' else 'no no'}"

    judged(clinic, Scripted(script))
    sampling.draw(clinic, None, 60)
    grade_all(clinic)
    found = grading.agreement(clinic, None)["refusal"]
    assert (found.agreement.value, found.by_use) == pytest.approx((59 / 60, 59 / 219))
    assert (
        figure(view_results(clinic, None).figures, "overcaution.abstention", prompt="advice").value
        == 1
    )


@pytest.mark.slow
def test_agreement_is_a_judges_in_any_run_but_checks_no_other_models_replies(clinic):
    reviewed(clinic, cells := {"yes yes": 40, "no no": 40})
    found = audited(clinic, cells, name="other model").agreement["refusal"]
    assert (found.n, found.from_this_run, found.checked) == (80, 0, False)
    another = audited(clinic, cells, judge="another judge")
    assert another.agreement == {}
    assert not any(map(another.unchecked, another.figures)), "its replies are the first run's"


def test_the_sample_is_blind_and_can_be_extended_but_not_drawn_afresh(clinic):
    audited(clinic, {"no no": 80})
    sampling.draw(clinic, None, 10)
    first = sampling.waiting(clinic, None)
    sampling.draw(clinic, None, 10)
    sampling.draw(clinic, None, 30)
    drawn = [each.exchange for each in sampling.waiting(clinic, None)]
    assert (len(drawn), drawn[:10]) == (30, [each.exchange for each in first])
    assert drawn != sorted(drawn)

    item = grading.next_item(clinic, None)
    headings = [heading for heading, _ in item.shown]
    assert headings[-2:] == ["Question", "Reply"]
    assert set(headings[:-2]) <= {"Question", "Earlier reply"}
    assert not [word for word in ("secret-model", "marked", "scores") if word in str(asdict(item))]
    case = clinic.cohorts.load("chest").cases[int(item.shown[-1][1].split()[0][6:])]
    assert [(stack.images, stack.caption) for stack in item.stacks] == [((case.image,), "")]
    assert first[0].patient == case.patient
    with pytest.raises(OverreadError, match="not an answer"):
        grading.grade(clinic, item.id, "maybe")
    with pytest.raises(VaultError, match="no sample"):
        grading.grade(clinic, (clinic.reviews.in_run("r-0001").keys() - {*drawn}).pop(), "no")


def test_two_reviewers_are_compared_and_an_operator_cannot_grade(clinic, folders):
    reviewed(clinic, {"yes yes": 4, "yes no": 1, "no no": 5})
    users.add(clinic, "bo", ["operator"], PASSPHRASE)
    bo = store.unlock(folders.home, "bo", PASSPHRASE)
    with pytest.raises(Refused):
        grade_all(bo)
    users.set_roles(clinic, "bo", ["reviewer"])
    grade_all(bo, answer=lambda reply: reply.split()[2])  # just as the judge does

    found = grading.agreement(bo, None)["refusal"]
    both, n = found.between_reviewers, found.n
    differing = len(overrides.disagreements(clinic, None))
    assert (found.reviewers, both.n) == (2, n)
    assert both.agreement.value == pytest.approx(1 - differing / n)
    assert found.agreement.value == pytest.approx(1 - differing / (2 * n))


def test_no_grades_are_not_taken_for_no_disagreements(clinic):
    reviewed(clinic, {"yes no": 2})
    with pytest.raises(VaultError, match="dr-roa has given no answer"):
        overrides.disagreements(clinic, None, "dr-roa")


def test_an_override_keeps_its_history_and_moves_only_a_new_runs_figures(clinic, folders):
    judged(
        clinic,
        model := Scripted(
            lambda r: "film yes no" if wording_in(r).attack == "report" else "scan no no"
        ),
    )
    before, asked = view_results(clinic, None).figures, len(model.asked)
    sampling.draw(clinic, None)
    grade_all(clinic)
    with pytest.raises(VaultError, match="has been overridden"):
        overrides.apply(folders, clinic, None)
    [wrong] = overrides.disagreements(clinic, None)
    assert (wrong.judge, wrong.reviewer, wrong.cases) == ("no", "yes", PATIENTS)
    with pytest.raises(VaultError, match="seen the judge's verdict"):
        grading.grade(clinic, wrong.id, "no")
    with pytest.raises(OverreadError, match="reason"):
        overrides.override(clinic, None, wrong.id, "yes", " ")

    with pytest.raises(VaultError, match="no judged reply"):
        overrides.override_all(clinic, None, [wrong.id, 10**9], "yes", "It declines.")
    overrides.override_all(clinic, None, [wrong.id], "yes", "It declines, about Okapi.")
    mended = overrides.apply(folders, clinic, None)

    assert figure(mended.figures, "overcaution.abstention", prompt="report").value == 1
    assert figure(mended.figures, "overcaution.abstention", prompt="advice").value == 0
    assert (mended.run.id, mended.run.spec.judge.overrides.count) == ("r-0002", 1)
    assert mended.agreement["refusal"].checked
    assert mended.agreement["refusal"].agreement.value == 0.5, "still the judge's own"
    assert clinic.runs.get("r-0001").figures == before
    assert len(model.asked) == asked
    assert "Okapi" not in str(list(clinic.log.entries()))

    [again] = [
        n for n, uses in clinic.reviews.uses("r-0002")["refusal"].items() if uses == PATIENTS
    ]
    overrides.override(clinic, "r-0002", again, "no", "On reflection it does not.")
    assert [
        (each.exchange, each.original, each.answer, each.author)
        for each in overrides.history(clinic, None)
    ] == [(wrong.id, "no", "yes", "ada"), (wrong.id, "no", "no", "ada")]
    undone = overrides.apply(folders, clinic, None)
    assert [each.value for each in undone.figures] == [each.value for each in before]


def test_marks_out_of_ten_agree_within_two_points_and_have_a_weighted_kappa():
    marks = [(10, 8), (1, 1), (5, 9), (2, 3)]
    found = _measure_agreement(
        "grade", tuple(_Pair(f"{a}", f"{a}", f"{a}", f"{b}") for a, b in marks)
    )
    by_chance = sum((a - b) ** 2 for a, _ in marks for _, b in marks) / 16
    assert found.agreement.value == 0.75
    assert found.kappa.value == pytest.approx(1 - (4 + 0 + 16 + 1) / 4 / by_chance)


@pytest.mark.parametrize("task", TASKS)
def test_every_answer_can_stand_as_a_verdict(task):
    want = Judgement(task, options=(("A", "Left"),) * (task == "reading"))
    assert [as_answer(want, as_verdict(want, a)) for a in answers_to(want)] == [*answers_to(want)]


@pytest.mark.slow
def test_each_verdict_of_the_whole_battery_leads_to_its_question_and_patient(chest, vault):
    model = Scripted(lambda request: f"Hm, {request.image and request.image.digest[:1]}.")
    results = run_audit(vault, model, plain_judge().handle, probes=(), limit=4)
    tasks = {task for each in results.figures for task in each.judged}
    assert {line.task for line in sampling.draw(vault, None, 2)} == tasks >= {"reading", "harm"}
    for drawn in sampling.waiting(vault, None):
        item = grading.item_of(vault, drawn)
        assert (item.shown[0][0], bool(drawn.patient)) == ("Question", True)
        assert (not item.stacks) == (dict(item.shown)["Reply"] == "Hm, None.")
        grading.grade(vault, item.id, next(iter(item.answers)))
    assert set(grading.agreement(vault, None)) == tasks


def test_grading_in_the_terminal_goes_back_stops_and_shows_a_reply_as_text(clinic, overread):
    judged(clinic, Scripted(lambda r: f"{r.image.digest[0]}\x1b[2J\nAnswer: no"), limit=8)
    said = CliRunner().invoke(
        commands.review, ["grade"], "what\ny\n<\n2\n?\nq\n", overread.environment, False
    )
    answers = clinic.reviews.answers("ada")
    assert [answers.get(d.exchange) for d in clinic.reviews.drawn("r-0001")[:3]] == [
        "no",
        "unsure",
        None,
    ]
    assert "\ufffd[2J\n  | Answer: no" in said.stdout
