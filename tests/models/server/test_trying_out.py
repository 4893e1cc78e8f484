"""A plan's largest request is tried on a server before the run, with nothing of a patient in it."""

import base64
import io
import subprocess
import sys
from dataclasses import replace

import pytest
from PIL import Image

from loopback import completion, servers
from overread.core.cohort import ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Generate, Reply, Request, Turn
from overread.services.audit.request_limits import largest_shapes
from overread.services.audit.running import estimate_audit, run_audit
from overread.services.audit.spec import AuditSpec
from overread_models.prompt_size import RequestShape
from overread_models.server.address import parse
from overread_models.server.endpoint import Endpoint
from overread_models.server.transport import ClientOptions
from overread_models.server.trying_out import try_out
from support import ROOT

IMAGES = {ImageRef(name): Image.new("RGB", (side, side)) for name, side in (("a", 8), ("b", 9))}
FIRST, SECOND = IMAGES
TURNS = (Turn("system", "Be brief."), Turn("user", "Before:", FIRST, "Now:", SECOND, "Changed?"))
STUDY = Request(TURNS, Generate(40), reasoning=False)


def parts(asked):
    for message in asked["messages"]:
        content = message["content"]
        yield from [{"text": content}] if isinstance(content, str) else content


def pictures(asked):
    urls = (part["image_url"]["url"] for part in parts(asked) if "image_url" in part)
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def counting(context=10**6, images=99, cuts_at=10**6, drops=(), refuses=(), shortens=False):
    """A server that counts a word as one token, and an image as 100."""

    def script(asked):
        has_system = asked["messages"][0]["role"] == "system"
        switch = asked.get("chat_template_kwargs")
        if has_system and "system" in drops:
            asked = {**asked, "messages": asked["messages"][1:]}
        tokens = sum(len(part.get("text", "").split()) for part in parts(asked))
        tokens += 100 * min(len(pictures(asked)), images)
        tokens += switch == {"enable_thinking": False} and "switch" not in drops
        is_refused = (has_system and "system" in refuses) or (switch and "switch" in refuses)
        if is_refused or tokens + (1 if shortens else asked["max_tokens"]) > context:
            return 400, {}
        return completion() | {"usage": {"prompt_tokens": min(tokens, cuts_at)}}

    return script


@pytest.fixture
def serve():
    with servers() as start:
        yield start


def connect(url):
    return Endpoint(parse(url), "m", ClientOptions(retries=0))


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (counting(context=246), []),  # 5 words, 2 images, the switch and a reply of 40
        (counting(context=246, shortens=True), []),
        (counting(cuts_at=246), []),
        (counting(drops=["system"]), ["drops the system prompt"]),
        (counting(drops=["switch"]), ["ignore `enable_thinking`"]),
        (lambda _: completion(), ["nothing shows"]),
        (lambda _: completion() | {"usage": {"prompt_tokens": 1}}, ["nothing shows"]),
    ],
)
def test_what_a_server_ignores_is_a_caution(serve, script, said):
    cautions = try_out(connect(serve(script).url), STUDY, IMAGES, "")
    assert all(words in caution for words, caution in zip(said, cautions, strict=True))


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (counting(context=245), "past the server's context"),
        (counting(context=245, shortens=True), "takes 206 tokens, and its reply up to 40 more"),
        (counting(cuts_at=240), "past the server's context"),
        (counting(cuts_at=150), "short, at 150 tokens"),
        (counting(images=1), "leaves out some of a request's 2 images"),
        (counting(refuses=["system"]), "refuses a system turn"),
        (counting(refuses=["switch"]), "Leave `reasoning` out"),
        (lambda asked: (504, {}) if len(pictures(asked)) > 1 else completion(), "--timeout"),
    ],
)
def test_what_a_server_cannot_take_is_refused_by_name(serve, script, said):
    with pytest.raises(ModelError) as raised:
        try_out(connect(serve(script).url), STUDY, IMAGES, "")
    assert said in f"{raised.value.cause} {raised.value.remedy}"


def test_an_error_on_one_plain_drawing_is_a_caution_unless_it_says_too_large(serve):
    plain = Request((Turn("user", FIRST, "Any?"),), Generate(40))
    server = serve()
    endpoint = connect(server.url)
    server.script = lambda _: (500, {})
    [caution] = try_out(endpoint, plain, IMAGES, "")
    assert "tried with a drawing" in caution
    server.script = counting(context=140)
    with pytest.raises(ModelError, match="largest request"):
        try_out(endpoint, plain, IMAGES, "")


@pytest.mark.parametrize(
    ("words", "said"),
    [("CUDA out of memory.", "more memory"), ("Context size has been exceeded.", "--ctx-size")],
)
def test_a_drawing_that_exhausts_a_server_is_refused_whatever_the_status(serve, words, said):
    endpoint = connect((server := serve()).url)
    server.script = lambda _: (500, {}, {"error": words})
    with pytest.raises(ModelError, match=words) as raised:
        try_out(endpoint, Request((Turn("user", FIRST, "Any?"),), Generate(40)), IMAGES, "")
    assert said in raised.value.remedy


def like_ollama(context):
    """It drops the image of a long prompt, and breaks off a long reply with no reason or count."""

    def script(asked):
        if "messages" not in asked:
            return 404, {}
        tokens = sum(len(part.get("text", "").split()) for part in parts(asked))
        tokens += 100 if pictures(asked) and tokens + 100 <= context else 0
        answer = completion() | {"system_fingerprint": "fp_ollama"}
        if asked["max_tokens"] > 30:
            return answer | {"choices": [{"message": {"content": "the " * 30}}]}
        return answer | {"usage": {"prompt_tokens": tokens}}

    return script


def test_ollama_cannot_hide_a_short_context(serve):
    request = Request((Turn("user", FIRST, "Is there any effusion?"),), Generate(40))
    roomy = connect(serve(like_ollama(144)).url)
    assert try_out(roomy, request, IMAGES, "") == []
    assert roomy.answer([request], IMAGES)[0].finish == "length"
    for context, said in ((140, "past the server's context"), (103, "leaves out the image")):
        with pytest.raises(ModelError, match=said):
            try_out(connect(serve(like_ollama(context)).url), request, IMAGES, "")


def test_a_long_draft_of_one_film_is_tried_beside_a_short_question_on_two():
    def shape(tokens, *sizes):
        return RequestShape(Request((Turn("user", "Any?"),), Generate(tokens)), sizes, 0)

    pair, wide, draft = shape(64, (9, 9), (9, 9)), shape(64, (99, 9)), shape(512, (9, 9))
    assert largest_shapes([shape(64, (9, 9)), draft, wide, pair]) == [pair, wide, draft]


def test_a_limit_on_bytes_that_only_a_film_would_meet_is_a_caution(serve):
    server = serve(lambda asked: (413, {}) if len(str(asked)) > 2**18 else completion())
    request = Request((Turn("user", FIRST, "Any?"),), Generate(40))
    [caution] = try_out(connect(server.url), request, {FIRST: Image.new("L", (600, 600))}, "")
    assert "too many bytes" in caution


def test_a_server_that_needs_a_system_prompt_says_so_and_is_audited_with_one(
    serve, chest, vault, folders, tmp_path
):
    def script(asked):
        if asked["messages"][0]["role"] != "system":
            return 400, {}, {"error": {"message": "A system prompt is required"}}
        return counting()(asked)

    server = serve(script)
    with pytest.raises(ModelError, match="A system prompt is required") as raised:
        run_audit(folders, vault, spec_for(server, tmp_path, ""))
    assert ("`system_prompt`" in raised.value.remedy, vault.runs.all()) == (True, [])
    results = run_audit(folders, vault, spec_for(server, tmp_path, 'system_prompt = "Read it."'))
    assert (results.requests["errors"], results.run.spec.model.sampling_refused) == (0, ())


def test_no_probe_sends_an_image_past_the_profiles_cap(serve, chest, vault, folders, tmp_path):
    spec = spec_for(server := serve(), tmp_path, "max_pixels = 1600")
    overrides = {"profile": str(tmp_path / "profile.toml"), "limit": 2}
    run_audit(folders, vault, AuditSpec(cohort="chest", model=spec.model, overrides=overrides))
    asked = [asked for _, _, asked in server.heard if "Say yes." not in str(asked)]
    assert {picture.size for each in asked for picture in pictures(each)} == {(40, 40)}


@pytest.mark.parametrize("reasoning", [True, False, None])
def test_the_reasoning_switch_is_sent_only_where_it_is_set(serve, reasoning):
    server = serve()
    connect(server.url).answer([replace(STUDY, reasoning=reasoning)], IMAGES)
    expected = None if reasoning is None else {"enable_thinking": reasoning}
    assert server.heard[-1][2].get("chat_template_kwargs") == expected


def spec_for(server, tmp_path, profile):
    (file := tmp_path / "profile.toml").write_text(profile)
    overrides = {"profile": str(file), "probes": ["factuality"], "limit": 2}
    return AuditSpec(
        cohort="chest", model={"model": server.url, "served_model": "m"}, overrides=overrides
    )


def test_an_overflow_costs_no_run_and_sends_no_film(serve, chest, vault, folders, tmp_path):
    server = serve(counting(context=1000))
    spec = spec_for(server, tmp_path, 'reasoning = "on"\nmax_pixels = 1600')
    with pytest.raises(ModelError, match="largest request") as raised:
        run_audit(folders, vault, spec)
    assert ("reasoning_tokens" in raised.value.remedy, vault.runs.all()) == (True, [])
    sent = [picture for _, _, asked in server.heard for picture in pictures(asked)]
    [drawing] = [picture for picture in sent if picture.getbbox()]  # the rest are blank greetings
    red, green, _ = drawing.split()
    assert (drawing.size, red == green) == ((40, 40), False)  # a film is grey


def test_a_caution_comes_before_the_run_and_stays_with_its_results(
    serve, chest, vault, folders, tmp_path
):
    spec = spec_for(serve(counting(drops=["system"])), tmp_path, 'system_prompt = "Be brief."')
    [warning] = estimate_audit(folders, vault, spec).warnings
    events = []
    results = run_audit(folders, vault, spec, events.append)
    told = [getattr(event, "text", getattr(event, "run", None)) for event in events]
    assert told.index(warning) < told.index(results.run.id)
    assert warning in results.cautions


@pytest.mark.parametrize("flags", [[], ["--messages"]])
def test_the_example_server_takes_a_whole_study_or_refuses_it(tmp_path, flags):
    (tmp_path / "echo.py").write_text(
        "def answer(first, second, third):\n"
        "    turns = [(r, [getattr(p, 'width', p) for p in c] if isinstance(c, list) else c)\n"
        "             for r, c in first]\n"
        "    return repr([turns, getattr(second, 'width', second), third])\n"
    )
    command = [sys.executable, ROOT / "examples/serve_function.py", "echo:answer", "--port=0"]
    one = Request((TURNS[0], Turn("user", "Now:", SECOND, "Is it?")), Generate(40))
    with subprocess.Popen([*command, *flags], cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            endpoint = connect(server.stdout.readline().decode().strip())
            whole, single = endpoint.answer([STUDY, one], IMAGES)
        finally:
            server.kill()
    if flags:
        turns = [("system", ["Be brief."]), ("user", ["Before:", 8, "Now:", 9, "Changed?"])]
        assert whole == Reply(repr([turns, 40, False]))
    else:
        assert whole.failed
        assert single == Reply(repr([[("system", "Be brief."), ("user", "Now:\nIs it?")], 9, 40]))
