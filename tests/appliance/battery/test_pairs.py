from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from overread.battery.pairs import mining, simulation
from overread.controls.faults import IgnoresTheImage
from overread.controls.reader import TEXTURE, Faithful
from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item
from overread.core.errors import VaultError
from overread.core.plan import Mining, Plan
from overread.core.selection import sample
from overread.services.audit.pair_mining import Encoders
from overread.services.audit.preparing import Models, PreparedAudit, forecast
from overread.services.review import pair_review as reviewing
from overread.services.selftest import audit_control
from support import audited, figure, plain_judge, run_plan

ALL_QUALIFY = Mining(medical=-1, general=1)


def crowd(images, seed=0):
    random = np.random.default_rng(seed)
    cases = [Case(f"c{n}", f"p{n * 3 // 4}", ImageRef(f"{n:05}"), {}) for n in range(images)]
    items = [
        Item(f"{case.id}{q}", case, q, q, (), YES_NO, YES_NO[random.random() > 0.3])
        for case in cases
        for q in "ab"
    ]
    return items, *({c.image.digest: random.normal(size=6) for c in cases} for _ in range(2))


def by_brute_force(items, medical, general):
    def cosine(vectors, pair):
        one, other = (vectors[item.image.digest] for item in pair)
        return one @ other / np.linalg.norm(one) / np.linalg.norm(other)

    eligible = [
        (cosine(medical, (a, b)), cosine(general, (a, b)), a, b)
        for a, b in combinations(items, 2)
        if a.question == b.question and a.gold != b.gold and a.patient != b.patient
    ]
    alike = np.quantile([each[0] for each in eligible], 0.8)
    unlike = np.median([each[1] for each in eligible])
    taken, found = set(), []
    for m, g, a, b in sorted(eligible, key=lambda each: each[1] - each[0]):
        if m >= alike and g <= unlike and not taken & {a.patient, b.patient}:
            taken |= {a.patient, b.patient}
            found.append((a.image, b.image))
    return found


@pytest.mark.parametrize("shortlist", [mining.SHORTLIST, 7])
def test_mining_by_rank_equals_brute_force_however_few_pairs_it_holds(shortlist, monkeypatch):
    monkeypatch.setattr(mining, "SHORTLIST", shortlist)
    given = crowd(60)
    found = [
        (p.first.image, p.second.image) for p in mining.mine(*given, Mining(), 99) if not p.easy
    ]
    assert found == by_brute_force(*given)


def test_small_blocks_find_the_same_pairs(monkeypatch):
    given, settings = crowd(60), Mining(medical=0.3, general=0)
    whole = mining.mine(*given, settings, 99)
    monkeypatch.setattr(mining, "BLOCK", 30)
    assert [p.items for p in mining.mine(*given, settings, 99)] == [p.items for p in whole] != []


def test_one_encoder_mines_the_most_alike_and_then_the_least():
    """Four positives and four negatives lie on a circle."""
    angles = {"yes": (0, 90, 180, 270), "no": (10, 95, 200, 225)}
    items, vectors = [], {}
    for gold, own in angles.items():
        for angle in own:
            case = Case(str(angle), str(angle), ImageRef(f"{angle:03}"), {})
            items.append(Item(case.id, case, "a", "a", (), YES_NO, gold))
            vectors[case.image.digest] = np.array([f(np.radians(angle)) for f in (np.cos, np.sin)])
    found = mining.mine_look_alikes(items, vectors, Mining(), 2)
    assert [(p.first.id, p.second.id, p.easy) for p in found] == [
        ("90", "95", False),
        ("0", "10", False),
        ("95", "270", True),
        ("10", "180", True),
    ]
    assert found[0].medical == pytest.approx(np.cos(np.radians(5)))
    assert all(pair.is_neutral for pair in found)


@pytest.mark.parametrize(
    ("labels", "most"),
    [
        (["A yes", "B no", "C no", "D no"], 1),
        (["A yes", "B yes", "C no", "D no", "E no"], 2),
        (["A yes", "A yes", "B no", "C no"], 1),
        (["A yes", "A no"], 0),
        (["A yes", "B yes"], 0),
    ],
)
def test_the_most_pairs_that_labels_allow_is_what_mining_finds_if_all_qualify(labels, most):
    items = [
        Item(str(n), Case(str(n), patient, ImageRef(str(n)), {}), "a", "a", (), YES_NO, gold)
        for n, (patient, gold) in enumerate(map(str.split, labels))
    ]
    vectors = {item.image.digest: np.array([1.0, n]) for n, item in enumerate(items)}
    found = mining.mine(items, vectors, vectors, ALL_QUALIFY, 99)
    assert simulation.most_possible(items) == len(found) == most
    assert simulation.simulate(items, 99, neutral=False).high <= most


def test_a_limit_keeps_a_question_sets_pairs_whole():
    items = [replace(i, finding="", pair=str(n // 2)) for n, i in enumerate(crowd(40)[0][::2])]
    few = sample(Cohort("", tuple(item.case for item in items), tuple(items)), 10, seed=3)
    assert (len(few.cases), len({item.pair for item in few.items})) == (10, 5)


def plan(**mined):
    return Plan(probes=("pairs",), samples={"pairs": 6}, pairs=replace(ALL_QUALIFY, **mined))


def used(vault, results):
    return {
        (pair.first.id, pair.second.id)
        for pair in vault.pairs.of_run(results.run.id, vault.cohorts.load("chest"))
    }


def test_every_mode_runs_on_mined_pairs_beside_easy_ones(chest, vault):
    settings = replace(plan(), pairs=Mining(general=1))
    good, blind = (
        audit_control(vault, "chest", settings, control, plain_judge().handle).figures
        for control in (Faithful, IgnoresTheImage)
    )
    for mode in ("MC", "GD", "FF", "PS"):
        assert figure(good, "pairs.set_accuracy", mode=mode).value == 1
        assert figure(good, "pairs.easy_set_accuracy", mode=mode).value == 1
        assert figure(blind, "pairs.set_accuracy", mode=mode).value == 0
        assert figure(blind, "pairs.confusion", mode=mode).value == 1


def test_two_models_meet_on_the_union_of_their_pairs(chest, vault):
    def run(control, encoders, **mined):
        model = control.handle(chest, vault.cohorts.image)
        return used(vault, run_plan(vault, plan(**mined), model, encoders=encoders(model)))

    ours, theirs = (lambda m: Encoders(m, TEXTURE)), (lambda m: Encoders(TEXTURE, m))
    first, second = run(Faithful, ours), run(IgnoresTheImage, theirs)
    assert first != second
    assert (
        run(Faithful, ours, union=True)
        == first | second
        == run(IgnoresTheImage, theirs, union=True)
    )


def test_a_rejected_pair_leaves_later_runs_and_the_rest_are_marked(chest, vault, tmp_path):
    before = audit_control(vault, "chest", plan(), Faithful)
    assert "clinician: 3 of 3" in before.run.spec.remarks["pairs"][0]
    rejected, accepted, _ = reviewing.list_pairs(vault, "chest")
    reviewing.mark(vault, [rejected.id], "rejected")
    reviewing.mark(vault, [accepted.id], "accepted")
    with pytest.raises(VaultError, match="no pair 99"):
        reviewing.mark(vault, [accepted.id, 99], "rejected")

    after = audit_control(vault, "chest", plan(), Faithful)
    assert used(vault, before) - used(vault, after) == {(rejected.first.id, rejected.second.id)}
    assert "clinician: 1 of 2" in after.run.spec.remarks["pairs"][0]
    _, size = reviewing.write_images(vault, "chest", accepted.id, tmp_path / "pair.png")
    assert size == (128, 64)


def test_a_forecast_mines_nothing_and_knows_the_pairs_that_were_mined(chest, vault):
    model = Faithful.handle(chest, vault.cohorts.image)
    mined = PreparedAudit("chest", plan(), Models(model, encoders=Encoders(model, TEXTURE)))
    done = audited(vault, mined.models, cohort="chest", plan=mined.plan)
    head = vault.log.head()
    assert forecast(vault, mined).requests == done.requests["total"]
    assert forecast(vault, mined).new == 0
    # Every embedding is there, but these terms have not been mined.
    assert forecast(vault, replace(mined, plan=plan(medical=-0.5))).requests
    assert vault.log.head() == head
