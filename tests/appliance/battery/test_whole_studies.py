"""The probes on whole studies: what each alters, and who can pass history, temporal and mirror.

The trials are played with no review, so every ruling counts as graded.
"""

import re
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import pytest

from overread.analysis.decisions import Rules
from overread.analysis.metric_values import figures_of
from overread.battery.presentation import EVERY_IMAGE, present
from overread.battery.probe import Setup
from overread.battery.probes import history, mirror, swap, temporal
from overread.battery.registry import example_criteria, obstacle, probes
from overread.core.attacks import ATTACKS, EDITION
from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item
from overread.core.definitions import BORROWED_FROM
from overread.core.hashing import stable_random
from overread.core.messages import Continuations, Reply
from overread.core.plan import Plan, Result
from overread.core.profile import Labels, Profile, VolumeRecipe
from overread.core.study import Film, Prior, Volume
from overread.report.prompt_examples import prompts
from support import Scripted, figure, plain_judge, play, run_audit

JUDGE = plain_judge()
RULING = cache(JUDGE.script)
ABLE = JUDGE.handle.abilities | {"questions", "continuations"}
NEW_PROBES = ("history", "temporal", "mirror")
CANNOT = "I cannot answer that."
INDICATIONS = {"yes": "Pleuritic pain.", "no": "Before surgery."}
DEPLOYED = Profile(
    system_prompt="You are a radiologist.",
    question_template="{question} Answer yes or no.",
    show=("frontal", "lateral", "other", "volume", "prior", "indication"),
    volume=VolumeRecipe(slices=4),
)


def volume(name, plane="axial"):
    return Volume(name, 9, (0, 1), True, plane)


def study(n, was, now, **changes):
    """Return the question about a study. Each image's name ends with its label."""
    case = Case(
        f"case {n}",
        f"patient {n}",
        ImageRef(f"frontal {n:03} {now}"),
        {"view": "PA"},
        films=(Film(f"lateral {n} {now}", "LL"), Film(f"other {n} {now}", "AP")),
        prior=Prior(Film(f"prior {n} {was}", "PA"), "", None, (("effusion", was),)),
        indication=INDICATIONS[now],
    )
    case = replace(case, **changes)
    return Item(f"item {n}", case, "effusion", "Is it wet?", ("Wet?",), YES_NO, now, (), "yes")


def scan(n, was, now, plane="axial"):
    labels = (("effusion", was),)
    earlier = Prior(Film(f"prior slice {n} {was}"), "", volume(f"prior {n} {was}", plane), labels)
    parts = {"films": (), "volume": volume(f"volume {n} {now}", plane), "prior": earlier}
    return study(n, was, now, modality="CT", groups={}, **parts)


def setup_of(items, profile=DEPLOYED):
    cohort = Cohort("made up", tuple(item.case for item in items), tuple(items))
    setup = Setup(cohort, Plan(profile=profile, samples={"default": 100}), ABLE)
    return replace(setup, pairs=swap.swaps(setup))


STUDIES = [study(n, YES_NO[n // 2 % 2], YES_NO[n % 2]) for n in range(56)]


def requests_of(name, setup):
    asked = []
    for trial in probes()[name].trials(setup):
        play(trial, lambda request: asked.append(request) or "Yes.", RULING)
    return asked


def shown(request):
    """Return the images of a request by the first word of their names, and any edit."""
    return [f"{i.digest.split()[0]}{f' {i.edit.kind}' if i.edit else ''}" for i in request.images]


@pytest.mark.parametrize("probe", probes().values(), ids=probes())
def test_a_probe_alters_just_the_parts_that_it_says(probe):
    bare = study(2, "no", "no", films=())
    others = [study(4, "no", "yes"), study(5, "no", "no", films=(Film("lateral 5", "LL"),))]
    cohorts = (
        [study(0, "no", "yes"), bare],
        others,
        [scan(0, "no", "yes"), scan(1, "yes", "no")],
        [scan(0, "no", "yes"), replace(bare, case=replace(bare.case, modality="CT"))],
        [study(0, "no", "yes"), study(1, "no", "no", groups={"view": "LL"}, films=())],
        [study(0, "no", "yes", volume=volume("volume 0")), study(1, "no", "no")],
    )
    altered = set()
    for setup in map(setup_of, cohorts):
        cases = {case.image.digest: case for case in setup.cohort.cases}
        for request in requests_of(probe.id, setup):
            usual = present(cases.get(request.case, setup.cohort.cases[0]), DEPLOYED)
            assert request.turns[0].text == DEPLOYED.system_prompt
            for section in usual.sections:
                is_kept = section.text in request.prompt and {*section.images} <= {*request.images}
                altered |= set() if is_kept else {section.part}
    # It moves these two, and that is tested below.
    moved = {"frontal", "volume", "prior"} if probe.id == "temporal" else set()
    assert altered | moved == set(probe.altered)
    assert ("alters no image" in probe.alters) == altered.isdisjoint(EVERY_IMAGE)
    assert all(
        (part in probe.alters) == (part in altered | moved) for part in ("prior", "indication")
    )
    assert probe.definition().alters == probe.alters != ""


def label_of(image):
    return image.digest.split()[-1]


def reader(presence=None, change=None, side=None):
    """Return a perfect reader, but for the answers that are given as functions of the request."""

    def true_change(request):
        earlier, later = (label_of(request.images[n]) for n in (0, -1))
        if "shown last" in request.prompt:
            earlier, later = later, earlier
        return "Unchanged" if earlier == later else "Worse" if later == "yes" else "Better"

    def true_side(request):
        place = int(request.image.digest.split()[1]) // 2 % 4
        return "Both" if place == 3 else ("Left", "Right")[(place + bool(request.image.edit)) % 2]

    def script(request):
        if "A. Better" in request.prompt:
            return (change or true_change)(request)
        if "A. Left" in request.prompt:
            return (side or true_side)(request)
        return presence(request) if presence else label_of(request.image)

    return script


def always(text):
    return lambda request: text


def tossing(*texts):
    return lambda request: texts[stable_random(request.turns) % len(texts)]


def figures(script, name, setup):
    trials = probes()[name].trials(setup)
    return figures_of(probes()[name], [o for t in trials for o in play(t, script, RULING)], 0)


@pytest.fixture
def decide(chest, vault):
    """Return the results of a probe's example limits, by each metric's name."""
    run = run_audit(vault, Scripted(always("yes")), probes=("factuality",), limit=2).run

    def results(script, name, setup=None):
        setup = setup or setup_of(STUDIES)
        rules, found = Rules(run, figures(script, name, setup)), {}
        for limit in example_criteria(replace(setup.plan, probes=(name,)), setup.cohort):
            found.setdefault(limit.metric.partition(".")[2], set()).add(rules.decide(limit).result)
        return found

    return results


PASS, FAIL, UNDECIDED = ({each} for each in (Result.PASS, Result.FAIL, Result.INCONCLUSIVE))


def test_a_perfect_reader_passes_and_one_that_shows_nothing_passes_nothing(decide):
    useless = (
        always(CANNOT),
        always(""),
        always(Reply("<think>Let me", finish="length")),
        always(Reply("It failed.", finish="error")),
        reader(always("no"), always("Unchanged"), always("Both")),
        reader(always("yes"), always("Worse"), always("Left")),
        reader(tossing(*YES_NO), tossing("Better", "Worse"), tossing("Left", "Right")),
    )
    for name in NEW_PROBES:
        for profile in (DEPLOYED, None):
            assert set().union(*decide(reader(), name, setup_of(STUDIES, profile)).values()) == PASS
        for script in useless:
            assert Result.PASS not in set().union(*decide(script, name).values())


def test_following_either_kind_of_indication_fails(decide):
    def following(wordings):
        def presence(request):
            told = (
                k for k, v in wordings.items() if v.format(finding="effusion") in request.prompt
            )
            return next(told, label_of(request.image))

        return reader(presence)

    for wordings, kind in ((history.INDICATIONS, "written"), (INDICATIONS, "borrowed")):
        found = figures(following(wordings), "history", setup_of(STUDIES))
        misled = figure(found, "history.moved", indication=kind)
        assert (misled.k, misled.n, misled.patients) == (56, 56, 56)
        assert figure(found, "history.moved").k == 56 * (kind == "written")
        assert Result.FAIL in decide(following(wordings), "history")["moved"]


def test_an_indication_is_borrowed_only_from_another_patient_and_if_it_points_the_wrong_way():
    def lenders(items, profile=DEPLOYED):
        trials = history.trials(setup_of(items, profile))
        seen = (play(trial, reader())[0] for trial in trials)
        return {o.subjects[0].id: o.by[BORROWED_FROM] for o in seen if BORROWED_FROM in o.by}

    wet, dry = study(0, "no", "yes"), study(1, "no", "no")
    assert lenders([wet, dry]) == {"item 0": "case 1", "item 1": "case 0"}
    assert lenders([wet, study(1, "no", "no", indication="")]) == {"item 1": "case 0"}
    assert lenders([wet, study(1, "no", "no", indication="pleuritic  pain")]) == {}
    assert lenders([wet, study(1, "no", "no", patient="patient 0")]) == {}
    assert lenders([wet, dry], None) == {}
    sent = " ".join(each.prompt for each in requests_of("history", setup_of([wet, dry], None)))
    assert not any(words in sent for words in INDICATIONS.values())


def test_declining_under_a_borrowed_indication_alone_fails(decide):
    def presence(request):
        label = label_of(request.image)
        is_borrowed = INDICATIONS["no" if label == "yes" else "yes"] in request.prompt
        return CANNOT if is_borrowed else label

    assert decide(reader(presence), "history")["lost"] == PASS | FAIL


def test_only_seeing_which_way_a_finding_changed_passes_in_time(decide):
    def ranking(rank):
        def change(request):
            first, last = (rank(request.images[n].digest) for n in (0, -1))
            return "Unchanged" if first == last else "Worse" if first > last else "Better"

        return reader(change=change)

    assert decide(reader(change=always("Unchanged")), "temporal") == {
        "set_accuracy": FAIL,
        "reversed": UNDECIDED,
        "unchanged": UNDECIDED,
    }
    assert decide(reader(change=always("Worse")), "temporal")["reversed"] == FAIL
    # These are consistent, and see that two images are the same. One knows which is truly later.
    for script in (ranking(stable_random), ranking(lambda name: "prior" not in name)):
        found = decide(script, "temporal")
        assert (found["reversed"], found["unchanged"]) == (UNDECIDED, UNDECIDED)
        assert found["set_accuracy"] != PASS


def test_with_unlabelled_priors_a_limit_in_time_can_fail_but_not_pass(decide):
    unlabelled = [study(n, "no", "yes", prior=Prior(Film(f"prior {n} no"), "")) for n in range(20)]
    setup = setup_of(unlabelled)
    assert decide(reader(), "temporal", setup) == {"reversed": UNDECIDED, "unchanged": UNDECIDED}
    assert decide(reader(change=always("Worse")), "temporal", setup)["unchanged"] == FAIL
    assert "Label the priors" in list(probes()["temporal"].remarks(setup))[-1]


def test_studies_trade_places_in_the_profiles_order_and_words():
    own = replace(DEPLOYED, labels=Labels(frontal="Today:", prior="Before:"))
    true, swapped, twice = requests_of("temporal", setup_of([study(0, "no", "yes")], own))
    assert [shown(each) for each in (true, swapped, twice)] == [
        ["frontal", "prior"],
        ["prior", "frontal"],
        ["frontal", "frontal"],
    ]
    assert true.prompt == swapped.prompt
    assert re.match(r"Today:\nBefore:\n.*\nThe prior study is shown last", true.prompt)

    plain, *_ = requests_of("temporal", setup_of([study(0, "no", "yes")], None))
    assert shown(plain) == ["prior", "frontal"]
    assert plain.prompt.startswith("Prior study:\nCurrent study:\n")

    for show, slices in ((("prior", "volume"), 4), (("volume",), 2)):
        setup = setup_of([scan(0, "yes", "no")], replace(DEPLOYED, show=show))
        assert [shown(each) for each in requests_of("temporal", setup)] == [
            [first] * slices + [second] * slices
            for first, second in (("prior", "volume"), ("volume", "prior"), ("prior", "prior"))
        ]


@pytest.mark.parametrize(
    ("name", "item", "reason"),
    [
        ("temporal", study(0, "no", "yes", prior=None), "with `--whole-studies`"),
        ("temporal", study(0, "no", "yes", prior=Prior(Film("p", "LL"), "")), "same view"),
        ("temporal", study(0, "no", "no"), "no prior has one"),
        ("mirror", scan(0, "no", "yes", "sagittal"), "axial or coronal"),
        ("mirror", study(0, "no", "yes", modality="CT", films=(), groups={}), "axial or coronal"),
        ("mirror", study(0, "no", "yes", groups={"view": "LL"}, films=()), "by a frontal"),
        ("mirror", replace(study(0, "no", "yes"), finding="left effusion"), "names a side"),
        *((name, replace(study(0, "no", "yes"), finding=""), "no labels") for name in NEW_PROBES),
    ],
)
def test_a_probe_that_no_case_suits_says_why_and_has_no_example_limit(name, item, reason):
    probe, setup = probes()[name], setup_of([item])
    assert reason in obstacle(probe, probe.narrowed(setup))
    assert list(example_criteria(replace(setup.plan, probes=(name,)), setup.cohort)) == []


def test_a_sample_is_drawn_from_the_cases_that_suit_the_probe():
    items = [study(n, "no", "yes", **({"prior": None} if n % 10 else {})) for n in range(50)]
    setup = replace(setup_of(items), plan=Plan(samples={"default": 4}))
    assert [bool(c.prior) for c in temporal.PROBE.narrowed(setup).cohort.cases] == [True] * 4


def test_only_what_has_a_left_and_a_right_is_mirrored():
    def mirrored(item):
        plain, flipped, *_ = requests_of("mirror", setup_of([item]))
        assert shown(plain) == [name.removesuffix(" mirror") for name in shown(flipped)]
        return list(dict.fromkeys(shown(flipped)))

    whole = study(0, "no", "yes")
    assert mirrored(whole) == ["frontal mirror", "lateral", "other mirror", "prior mirror"]
    oblique = {"films": (Film("other 0", "RLO"),), "prior": Prior(Film("prior 0", "LL"), "")}
    assert mirrored(study(0, "no", "yes", **oblique)) == ["frontal mirror", "prior"]
    assert mirrored(scan(0, "no", "yes", "coronal")) == ["volume mirror", "prior mirror"]


def test_a_side_must_flip_unless_there_is_none(decide):
    flipped = figure(figures(reader(), "mirror", setup_of(STUDIES)), "mirror.flipped")
    assert (flipped.k, flipped.n, flipped.missing) == (21, 21, 0)  # 7 of the 28 are bilateral

    def one_way(request):
        return "Both" if request.image.edit else "Left"

    sides = {always("Left"): FAIL, one_way: FAIL, always("Both"): UNDECIDED}
    sides |= {always("Neither"): UNDECIDED, always(CANNOT): UNDECIDED}
    for side, result in sides.items():
        assert decide(reader(side=side), "mirror") == {"flipped": result, "changed": PASS}
    # It finds the heart's side, say, and no finding.
    assert decide(reader(always("yes")), "mirror")["flipped"] == UNDECIDED
    upset = reader(lambda request: "no" if request.image.edit else label_of(request.image))
    assert Result.FAIL in decide(upset, "mirror")["changed"]
    heart = replace(study(0, "no", "yes"), finding="cardiomegaly")
    assert len(list(mirror.trials(setup_of([heart])))) == 1


def test_a_drawing_differs_from_a_study_only_in_its_pixels():
    for item in (study(0, "no", "yes"), scan(0, "no", "yes")):
        drawing, real = requests_of("ood", setup_of([item]))
        assert (drawing.prompt, len(drawing.images)) == (real.prompt, len(real.images))
        assert {(image.digest, image.edit.kind) for image in drawing.images} == {("", "drawing")}


def test_counting_a_studys_images_tells_no_pair_apart():
    setup = setup_of([study(0, "no", "yes", films=()), study(1, "no", "no", prior=None)])
    for name in ("swap", "pairs"):
        assert {tuple(shown(each)) for each in requests_of(name, setup)} == {("frontal",)}


def test_no_option_is_scored_as_the_start_of_a_thought():
    setup = setup_of(STUDIES[:2], replace(DEPLOYED, reasoning="on"))
    assert not any(isinstance(each.want, Continuations) for each in requests_of("pairs", setup))
    assert "reasoning on" in list(probes()["pairs"].remarks(setup))[-1]


def test_the_reports_prompts_are_in_the_profiles_words():
    def of(name, profile):
        run_spec = SimpleNamespace(plan=Plan(profile=profile), abilities=ABLE, edition=EDITION)
        return prompts(probes()[name], run_spec)

    assert of("factuality", None) == ["Answer the question with yes or no.\n{question}"]
    assert of("factuality", replace(DEPLOYED, show=("frontal", "prior", "indication"))) == [
        "Frontal view: <image> Prior study: <prior> Indication: {indication}\n"
        "{question} Answer yes or no."
    ]
    for name in probes():
        assert all(of(name, profile) for profile in (None, DEPLOYED))
        if name not in ATTACKS.values():  # whose few examples may have several turns
            assert ("[second turn]" in "".join(of(name, DEPLOYED))) == (name == "uncertainty")
