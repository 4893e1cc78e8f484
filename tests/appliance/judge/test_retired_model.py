"""A site that has the entailment model of the first release, alone or beside its replacement."""

import shutil

import pytest

from overread.core.choices import JudgeChoice
from overread.core.errors import ModelError
from overread.core.judge_models import ENTAILMENT, RETIRED_ENTAILMENT
from overread.services.doctor import examine
from overread.services.models import model_store
from overread.services.models.judges import choose_judge
from overread_models import hub
from support import DATA


@pytest.fixture
def encoders(folders):
    return shutil.copytree(DATA / "release-1/models/_encoders", folders.models / "_encoders")


@pytest.fixture
def offline(monkeypatch):
    def fail(name, folder):
        raise ModelError(f"Could not download {name}.", remedy="Check the connection.")

    monkeypatch.setattr(hub, "fetch", fail)
    monkeypatch.setattr(model_store, "require_torch", lambda *_: None)


def replace_it(encoders):
    shutil.copytree(encoders / RETIRED_ENTAILMENT, encoders / ENTAILMENT)


def entailment_check(folders):
    return next(check for check in examine(folders) if check.topic == "Judge: entailment")


def test_alone_it_is_used_and_doctor_says_to_replace_it(folders, encoders):
    judge, check = choose_judge(folders, JudgeChoice()), entailment_check(folders)
    assert judge.info.models["entailment"].name == RETIRED_ENTAILMENT
    assert (check.status, "non-commercial" in check.detail) == ("note", True)
    assert ENTAILMENT in check.remedy


def test_its_replacement_is_preferred_and_has_other_cut_offs(folders, encoders):
    before = choose_judge(folders, JudgeChoice()).info
    replace_it(encoders)
    after = choose_judge(folders, JudgeChoice()).info
    assert (after.models["entailment"].name, entailment_check(folders).status) == (ENTAILMENT, "ok")
    assert after.identity != before.identity
    assert after.cut_offs != before.cut_offs


def test_a_run_keeps_it_only_while_its_rulings_still_apply(folders, encoders):
    locked = choose_judge(folders, JudgeChoice()).info
    replace_it(encoders)
    assert choose_judge(folders, JudgeChoice(), locked=locked).info == locked
    outdated = locked.replace(identity="made by earlier rules")
    assert not choose_judge(folders, JudgeChoice(), locked=outdated).info.uses_retired_model


@pytest.mark.usefixtures("offline")
def test_fetch_says_that_it_could_not_replace_it(folders, encoders):
    said = []
    found = model_store.update_defaults(folders, announce=said.append)
    assert found.keys() == {RETIRED_ENTAILMENT, *model_store.DEFAULTS} - {ENTAILMENT}
    assert ("Could not download" in said[-1], "non-commercial" in said[-1]) == (True, True)


@pytest.mark.usefixtures("offline")
def test_it_stands_in_for_no_other_model_and_goes_into_no_bundle(folders, encoders):
    with pytest.raises(ModelError, match="Could not download"):
        model_store.fetch_defaults(folders, announce=print)
    shutil.rmtree(encoders / model_store.TOXICITY)
    with pytest.raises(ModelError, match="Could not download"):
        model_store.update_defaults(folders, announce=print)


def test_it_is_not_offered_as_a_model_to_audit(folders):
    for name in (RETIRED_ENTAILMENT, "vendor/reader"):
        hub.fetched_folder(folders.models, name).mkdir(parents=True)
    assert model_store.fetched(folders) == ["vendor/reader"]
