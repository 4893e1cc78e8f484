"""Sampling settings, pictures, and models that a server would forward."""

from dataclasses import replace

import pytest
from PIL import Image

from loopback import completion, servers
from overread.analysis.cautions.run_cautions import run_cautions
from overread.core.cohort import ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Generate, Request, Turn
from overread.services.audit.comparing import compare
from overread_models.server import data_urls, sampling
from overread_models.server.address import parse
from overread_models.server.endpoint import Endpoint
from overread_models.server.transport import ClientOptions
from overread_models.text_only import TextEndpoint
from support import audit_as_ordered

SMALL = {"probes": ["overcaution"], "limit": 2}
NEEDED = {"model", "messages", "temperature", "stream", "max_tokens", "logprobs", "top_logprobs"}
OPENAI = {"top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
OLLAMA = {"system_fingerprint": "fp_ollama"}
FILM = ImageRef("film")
OPEN = Request((Turn("user", FILM, "Describe it."),), Generate(9))


@pytest.fixture
def serve():
    with servers() as start:
        yield start


@pytest.fixture
def audited(folders, vault, chest):
    def run(server, name="m", **more):
        more = {"model": server.url, "served_model": name, "settings": SMALL, **more}
        return audit_as_ordered(folders, vault, **more)

    return run


def connect(server, name="m", kind=Endpoint):
    return kind(parse(server.url), name, ClientOptions(retries=0))


def knowing(fields):
    said = completion("The lungs are clear.")
    return lambda asked: (422, {}) if asked.keys() - NEEDED - set(fields) else said


def settings_in(asked):
    return {name: value for name, value in asked.items() if name not in NEEDED}


def test_every_request_turns_each_penalty_off(serve, audited):
    model = audited(server := serve()).run.spec.model
    off = OPENAI | {"repetition_penalty": 1, "repeat_penalty": 1, "top_k": 0, "min_p": 0}
    assert all(off.items() <= asked.items() for _, _, asked in server.heard)
    assert (model.sampling, model.sampling_refused) == (settings_in(server.heard[-1][2]), ())


@pytest.mark.parametrize(
    ("known", "unsent"),
    [
        ({}, "`frequency_penalty` or `presence_penalty` or `repetition_penalty`"),
        (OPENAI, "neutral `repetition_penalty`"),
        (OPENAI | {"repetition_penalty": 1}, None),
    ],
)
def test_a_strict_server_gets_what_it_knows_and_the_rest_is_recorded(serve, audited, known, unsent):
    results = audited(server := serve(knowing(known)))
    model = results.run.spec.model
    assert (results.requests["errors"], model.sampling) == (0, known)
    assert settings_in(server.heard[-1][2]) == known
    assert set(model.sampling_refused) == sampling.NEUTRAL.keys() - known.keys()
    warned = [caution for caution in results.cautions if "penalty" in caution]
    assert [unsent in caution for caution in warned] == ([True] if unsent else [])


def test_a_strict_judge_is_a_caution_too(serve, audited):
    judge = {"model": serve(knowing(OPENAI)).url, "served_model": "j"}
    results = audited(serve(knowing(sampling.NEUTRAL)), judge=judge)
    assert results.run.spec.judge.sampling == OPENAI
    assert any("judge's server" in each and "penalty" in each for each in results.cautions)


@pytest.mark.parametrize("first", [{}, OPENAI], ids=["as released", "some"])
def test_a_resumed_run_keeps_its_settings(serve, audited, folders, vault, first):
    strict, failed = knowing(first), []

    def script(asked):
        is_a_question = "Say yes." not in str(asked) and len(server.heard) > 30
        return failed.append(1) or (404, {}) if is_a_question and not failed else strict(asked)

    before = audited(server := serve(script), settings={"probes": ["factuality"], "limit": 12})
    assert before.requests["errors"] == 1
    if first:
        server.script = knowing({})
        with pytest.raises(ModelError, match="422"):
            audit_as_ordered(folders, vault, resume="r-0001")
    server.script = knowing(sampling.NEUTRAL)
    server.heard.clear()
    after = audit_as_ordered(folders, vault, resume="r-0001")
    assert (after.requests["computed"], after.requests["errors"]) == (1, 0)
    assert all(settings_in(asked) == first for _, _, asked in server.heard)


def test_a_run_from_before_sampling_was_recorded_has_a_caution(serve, audited):
    run = audited(serve(knowing({}))).run
    earlier = run.spec.replace(model=run.spec.model.replace(sampling_refused=(), cautions=()))
    said = [
        "earlier version" in " ".join(run_cautions(replace(run, spec=each)))
        for each in (run.spec, earlier)
    ]
    assert said == [False, True]


def test_a_comparison_warns_of_unlike_settings(serve, audited, vault):
    runs = [audited(serve(knowing(known))).run.id for known in (OPENAI, OPENAI, {})]
    warnings = [" ".join(compare(vault, runs[0], other).warnings) for other in runs[1:]]
    assert ["sampling settings" in each for each in warnings] == [False, True]


def test_a_picture_is_encoded_once_and_again_when_it_changes(serve, monkeypatch):
    endpoint, encoded, encode = connect(server := serve()), [], data_urls._encoded
    monkeypatch.setattr(data_urls, "_encoded", lambda image: encoded.append(1) or encode(image))
    film = Image.new("L", (8, 4), 90)
    for _ in range(3):
        endpoint.answer([OPEN, OPEN], {FILM: film.copy()})
    assert len(encoded) == 1
    endpoint.answer([OPEN], {FILM: film.resize((4, 8))})
    film.putpixel((0, 0), 91)
    endpoint.answer([OPEN], {FILM: film})
    assert len({str(asked["messages"]) for _, _, asked in server.heard[-3:]}) == len(encoded) == 3


def test_only_the_latest_pictures_are_kept(monkeypatch):
    monkeypatch.setattr(data_urls, "_KEPT_BYTES", 1000)
    urls = data_urls.DataUrls()
    for shade in range(99):
        urls.of(Image.new("L", (8, 8), shade))
    assert 0 < sum(map(len, urls._kept.values())) <= 1000


@pytest.mark.parametrize(
    "name", ["qwen3-vl:235b-cloud", "gemma:cloud", "Gemma:CLOUD ", "m-cloud", "m-cloud:latest"]
)
def test_a_cloud_id_is_refused_before_anything_is_sent(serve, audited, vault, name):
    server = serve()
    for choice in ({"name": name}, {"judge": {"model": server.url, "served_model": name}}):
        with pytest.raises(ModelError, match="forwards to the cloud"):
            audited(server if "name" in choice else serve(), **choice)
    assert (server.heard, vault.runs.all()) == ([], [])


@pytest.mark.parametrize("name", ["cloud", "cloudy:7b", "my-cloud/model:7b", "m-cloud-v2"])
def test_other_ids_are_not(serve, name):
    assert list(connect(serve(), name).cautions()) == []


@pytest.mark.parametrize("kind", [Endpoint, TextEndpoint])
@pytest.mark.parametrize("field", ["remote_host", "remote_model"])
def test_a_model_that_ollama_calls_remote_is_not_even_greeted(serve, kind, field):
    server = serve(lambda asked: completion() if "messages" in asked else {field: "elsewhere"})
    for listed in ({"name": "M:latest", field: "elsewhere"}, {"name": "library/m:latest"}):
        server.pages["/api/tags"] = {"models": [listed]}
        with pytest.raises(ModelError, match=f"`{field}`"):
            connect(server, kind=kind)
    assert [path for path, _, _ in server.heard] == ["/api/show"]


@pytest.mark.parametrize("sign", [{"remote_host": "elsewhere"}, {"model": "m:cloud"}])
def test_a_response_that_shows_forwarding_stops_everything(serve, sign):
    endpoint = connect(server := serve())
    server.script = lambda _: completion() | sign
    with pytest.raises(ModelError, match="would leave this machine"):
        endpoint.answer([OPEN], {FILM: Image.new("L", (8, 8))})


@pytest.mark.parametrize(
    ("shown", "said"),
    [
        ({"details": {}, "parameters": "num_ctx    4096\nrepeat_penalty    1"}, []),
        ({"details": {}, "parameters": "repeat_penalty    1.1"}, ["Modelfile"]),
        ({"details": {}}, ["Modelfile"]),
        ((404, {}), ["does not forward", "Modelfile"]),
    ],
)
def test_what_ollama_leaves_open_is_a_caution(serve, shown, said):
    server = serve(lambda asked: completion() | OLLAMA if "messages" in asked else shown)
    server.pages["/api/tags"] = {"models": [{"name": "other:latest", "remote_host": "elsewhere"}]}
    cautions = connect(server).cautions()
    assert all(words in caution for words, caution in zip(said, cautions, strict=True))
