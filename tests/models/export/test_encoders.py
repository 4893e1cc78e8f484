"""Encoders, exported by the real code from tiny random checkpoints."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import tiny_encoders
from overread.core.choices import JudgeChoice
from overread.core.cohort import ImageRef
from overread.core.errors import ModelError
from overread.core.judge_models import ENTAILMENT
from overread.core.messages import Embed, Generate, Request
from overread.services.doctor import examine
from overread.services.models import model_store
from overread.services.models.encoders import image_encoder
from overread.services.models.judges import choose_judge
from overread_models import hub
from overread_models.encoders import TextClassifier

pytestmark = pytest.mark.slow

VIEW = ImageRef("film")
MULTI_LABEL = "multi_label_classification"


@pytest.mark.parametrize("kind", ["vit", "resnet", "clip", "siglip"])
def test_an_image_encoder_is_exported_once_and_embeds(folders, tmp_path, kind):
    weights = str(tiny_encoders.image_model(tmp_path / kind, kind))
    found = image_encoder(folders, weights)
    assert image_encoder(folders, weights).info == found.info
    assert model_store.find_exported_encoder(folders, weights).parity < 1e-4
    film = Image.fromarray(np.random.default_rng(1).integers(0, 256, (70, 45), dtype=np.uint8))
    asked = [Request((), Embed()).with_image(VIEW), Request((), Generate(1)).with_image(VIEW)]
    vector, refused = found.load().answer(asked, {VIEW: film})
    assert (len(vector.scores), refused.failed, found.abilities) == (16, True, {"embeddings"})


def test_what_is_no_encoder_is_refused_and_leaves_nothing(folders, tmp_path):
    assert image_encoder(folders) is None
    with pytest.raises(ModelError, match="neither a folder nor a fetched model"):
        image_encoder(folders, "nobody/nothing")
    with pytest.raises(ModelError, match="cannot be exported as an image encoder"):
        image_encoder(folders, str(tiny_encoders.chat_model(tmp_path / "chat")))
    assert not list((folders.models / "_encoders").iterdir())


def test_fetch_makes_the_judge_and_a_changed_file_unmakes_it(folders, monkeypatch):
    def download(name, folder):
        if name == model_store.GENERAL_ENCODER:
            tiny_encoders.image_model(folder, "resnet")
        elif name == model_store.TOXICITY:
            tiny_encoders.classifier(folder, ["toxic", "rude"], problem_type=MULTI_LABEL)
        else:
            tiny_encoders.classifier(folder, ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"])

    def doctor():
        return [c.status for c in examine(folders) if c.topic.startswith(("Judge", "Pair"))]

    monkeypatch.setattr(hub, "fetch", download)
    assert (doctor(), "match" in choose_judge(folders, JudgeChoice()).abilities) == (
        ["note"] * 3,
        False,
    )
    said = []
    made = model_store.fetch_defaults(folders, announce=said.append)
    model_store.fetch_defaults(folders, announce=said.append)
    assert (len(said), doctor(), "match" in choose_judge(folders, JudgeChoice()).abilities) == (
        3,
        ["ok"] * 3,
        True,
    )

    for name, label, place, squash in (
        (ENTAILMENT, "entailment", 2, lambda logits: logits.softmax(-1)),
        (model_store.TOXICITY, "toxic", 0, torch.sigmoid),
    ):
        weights = hub.fetched_folder(folders.models, name)
        theirs = transformers.AutoModelForSequenceClassification.from_pretrained(weights)
        feeds = transformers.AutoTokenizer.from_pretrained(weights)(
            "yes A", "no", return_tensors="pt"
        )
        ours = TextClassifier(model_store.find_exported_encoder(folders, name))
        expected = squash(theirs(**feeds).logits.detach())[0, place].item()
        assert ours("yes A", "no")[label] == pytest.approx(expected, abs=1e-5)
        assert 0 < ours("yes " * 2000)[label] < 1

    (made[model_store.TOXICITY] / "tokenizer.json").write_text("{}")
    assert doctor() == ["ok", "problem", "ok"]
    with pytest.raises(ModelError, match="has changed since it was exported: tokenizer"):
        choose_judge(folders, JudgeChoice()).load()
