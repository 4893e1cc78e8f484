"""A profile's file, its place in the model's identity, and its lock."""

import re

import pytest

from overread.core.errors import PlanError
from overread.core.plan import Plan
from overread.core.profile import Profile
from overread.services.audit.plans import read_plan
from overread.services.audit.preparing import Models
from overread.services.audit.profiles import files
from overread.services.audit.spec import PlanOverrides
from support import Scripted, audited

WHOLE = """format = 1
system_prompt = "You are an expert radiologist."
question_template = "{question} Answer yes or no."
draft_prompt = "Write the findings and the impression."
draft_tokens = 512
reasoning = "off"
pad_to_square = true
max_pixels = 802816
show = ["frontal", "lateral", "prior", "indication"]

[volume]
slices = 85
windows = [[-1024, 1024], [-135, 215], [0, 80]]
"""


def saved(folder, text, name="profile.toml", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return str(folder / name)


def test_a_file_as_notepad_saves_it_is_the_same_profile(tmp_path):
    text = WHOLE.replace('"You are an expert radiologist."', '"""Be brief.\nBe right."""')
    clean = files.read_profile(saved(tmp_path, text))
    assert (
        files.read_profile(saved(tmp_path, text.replace("\n", "\r\n"), "b", "utf-8-sig")) == clean
    )
    assert (clean.system_prompt, clean.volume.windows[2]) == ("Be brief.\nBe right.", (0, 80))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("format = 2", "has format 2"),
        ("sytem_prompt = 'x'", "unknown setting: sytem_prompt"),
        ("[volume]\nshow = ['volume']", "above the first [table]"),
        ("question_template = 'Answer yes or no.'", "holds {question}"),
        ("question_template = '{{question}}'", "holds {question}"),
        ("question_template = '{indication} {question}'", "no other placeholder"),
        ("draft_prompt = 'History: {indication}'", "name it in `show`"),
        ("reasoning = true", '"on" or "off"'),
        ("max_pixels = 896", "width times its height"),
        ("show = ['prior']", "at least one image"),
        ("show = ['frontal', 'frontal']", "may come once"),
        ("show = 'frontal'", "a list such as"),
        ("[volume]\nwindows = [[400, 40]]", "not a level and a width"),
        ("[volume]\nwindows = [-160, 240]", "[[-160, 240]]"),
        ("[volume]\nwindows = [[0, 1], [0, 2]]", "one window, or three"),
        ("[volume]\nslices = 0", "from 1 to 500"),
        ("[labels]\nprior = 3", "labels.prior is not valid"),
        ("volume = 3", "a table"),
        ("system_prompt = ", "not TOML"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(tmp_path, text, said):
    with pytest.raises(PlanError) as raised:
        files.read_profile(saved(tmp_path, text))
    assert said in f"{raised.value.cause} {raised.value.remedy}"


def test_the_starter_changes_nothing_until_it_is_edited_and_each_of_its_lines_is_valid(tmp_path):
    files.write_starter(file := tmp_path / "new.toml", None)
    assert files.read_profile(str(file)) == Profile()
    edited = re.sub(r"(?m)^# (?=\w+ = |\[)", "", file.read_text())
    assert files.read_profile(saved(tmp_path, edited)).volume.label == "SLICE {number}"
    with pytest.raises(PlanError, match="exists"):
        files.write_starter(file, "lingshu")


def test_every_shipped_profile_says_that_it_is_untried():
    assert list(files.shipped()) == ["lingshu", "medgemma-1.5-chest", "medgemma-1.5-volume"]
    for name in files.shipped():
        assert re.match("Taken from .* untried", files.read_profile(name).source)


def test_a_plan_names_a_profile_beside_it_and_the_flag_overrides_that(tmp_path):
    saved(tmp_path, WHOLE)
    saved(tmp_path, 'profile = "profile.toml"', "plan.toml")
    assert read_plan(tmp_path / "plan.toml").profile.reasoning == "off"
    overridden = read_plan(tmp_path / "plan.toml", PlanOverrides(profile="lingshu"))
    assert overridden.profile == files.read_profile("lingshu")


def audit(vault, model, profile=None, **spec):
    overrides = PlanOverrides(profile=profile)
    return audited(vault, Models(model.handle), overrides=overrides, **spec).run


def test_a_profile_is_part_of_the_identity_and_is_locked(vault, chest, tmp_path):
    model = Scripted(lambda request: "yes")
    new = {"cohort": "chest", "plan": Plan(probes=("factuality",), limit=2)}
    file = saved(tmp_path, "draft_tokens = 9")  # it changes none of these requests
    plain, first, again = (audit(vault, model, each, **new) for each in (None, file, file))
    assert plain.spec.model.identity == first.spec.model.unprofiled != first.spec.model.identity
    assert (first.stats.computed, again.stats.computed) == (plain.stats.computed, 0)

    saved(tmp_path, "draft_tokens = 10")
    for earlier in ({"resume": first.id}, {"rescore": first.id}, {"resume": plain.id}):
        with pytest.raises(PlanError, match="profile"):
            audit(vault, model, file, **earlier)
    saved(tmp_path, "margin = 0.1", "plan.toml")
    rescored = audit(vault, model, rescore=first.id, plan=tmp_path / "plan.toml")
    assert (rescored.spec.plan.profile.draft_tokens, rescored.stats.unasked) == (9, 0)


def test_a_run_resumes_under_its_profile_once_the_file_is_gone(vault, chest, tmp_path):
    def stop(request):
        raise KeyboardInterrupt

    plan = Plan(probes=("factuality",), limit=2)
    with pytest.raises(KeyboardInterrupt):
        audit(vault, Scripted(stop), saved(tmp_path, WHOLE), cohort="chest", plan=plan)
    (tmp_path / "profile.toml").unlink()
    run = audit(vault, model := Scripted(lambda request: "yes"), resume="r-0001")
    assert (run.id, bool(run.finished)) == ("r-0001", True)
    assert {request.turns[0].text for request in model.asked} == {"You are an expert radiologist."}
