"""Servers of the tests' own, on loopback and on Unix sockets."""

import json
import math
import runpy
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from PIL import Image

from loopback import completion, servers
from overread.core.cohort import YES_NO, ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Generate, NextToken, Reply, Request, Turn
from overread_models import parity
from overread_models.export.checkpoint import load_checkpoint
from overread_models.export.reference import record_parity_suite
from overread_models.server.address import parse, require_permitted
from overread_models.server.endpoint import Endpoint
from overread_models.server.transport import ClientOptions
from overread_models.weights import Weights
from support import audit_as_ordered, figure

CLOSED = Request((Turn("user", "Is it?"),), NextToken(YES_NO))
OPEN = Request((Turn("user", "Describe it."),), Generate(9))


@pytest.fixture
def serve():
    with servers() as start:
        yield start


def connect(server, **client_options):
    endpoint = Endpoint(
        parse(server.url), "m", ClientOptions(**{"backoff": 0.001, **client_options})
    )
    server.heard.clear()
    return endpoint


@pytest.mark.parametrize(
    ("likeliest", "expected"),
    [
        ({"Yes": 0.5, " yes": 0.1, "No": 0.2, "The": 0.05}, (0.6, 0.2)),
        ({"No": 0.9, "Not": 0.02, "The": 0.01}, (0.01, 0.9)),  # yes is at most the least listed
    ],
)
def test_probabilities_are_used_where_it_gives_them(serve, likeliest, expected):
    [reply] = connect(serve(lambda _: completion("?", likeliest))).answer([CLOSED], {})
    assert [math.exp(score) for score in reply.scores] == pytest.approx(expected)


@pytest.mark.parametrize(
    "script",
    [
        lambda _: completion(),
        lambda asked: (400, {}) if "logprobs" in asked else completion(),
        lambda _: completion(likeliest={"<think>": 0.9, "The": 0.1}),
    ],
)
def test_text_is_read_where_it_does_not(serve, script):
    assert connect(serve(script)).answer([CLOSED], {}) == [Reply("Yes.")]


@pytest.mark.parametrize(
    ("message", "reason", "used", "finish"),
    [
        ({"content": None, "reasoning_content": "Let me see"}, "length", None, "length"),
        ({"content": "", "reasoning": "Let me see"}, None, None, "length"),
        ({"content": "", "reasoning_content": "Let me see"}, "stop", 9, "length"),
        ({"content": "", "reasoning_content": "I will not say."}, "stop", 5, "error"),
        ({"content": "<think>The left apex looks"}, "stop", 9, "length"),
        ({"content": "First I"}, None, 9, "length"),
        ({"content": "First I"}, "max_tokens", None, "length"),
        ({"content": "Yes."}, None, 2, "stop"),
        ({"content": "Yes."}, "stop", 8, "stop"),
        ({"content": "Yes, but"}, "content_filter", 3, "error"),
        ({"content": None, "refusal": "I cannot help."}, "content_filter", 3, "stop"),
    ],
)
def test_a_reply_is_finished_only_if_the_server_let_it_finish(serve, message, reason, used, finish):
    endpoint = connect(server := serve())
    choice = {"message": message, "finish_reason": reason}
    server.script = lambda _: {"choices": [choice], "usage": used and {"completion_tokens": used}}
    [reply] = endpoint.answer([OPEN], {})
    assert (reply.finish, "Let me see" in reply.text) == (finish, False)


@pytest.mark.parametrize(("planned", "allowed"), [(64, 256), (2000, 2000)])
def test_an_option_read_from_text_gets_at_least_the_plans_tokens(
    serve, chest, vault, folders, planned, allowed
):
    server, settings = serve(), {"limit": 1, "probes": ["reliance"], "closed_tokens": planned}
    audit_as_ordered(folders, vault, model=server.url, served_model="m", settings=settings)
    assert max(asked["max_tokens"] for _, _, asked in server.heard) == allowed


def test_passing_faults_are_retried_with_growing_waits(serve, monkeypatch):
    endpoint = connect(server := serve(), backoff=1)
    waits = []
    monkeypatch.setattr(endpoint._transport._closed, "wait", waits.append)
    answers = iter([(503, {}), (500, {}), (429, {"Retry-After": "9"}), completion()])
    server.script = lambda _: next(answers)
    assert (endpoint.answer([OPEN], {}), waits) == ([Reply("Yes.")], [1, 2, 9])


@pytest.mark.parametrize(
    ("answer", "tries"),
    [
        ((503, {}), 4),
        ((400, {"Why": "Okapi"}), 1),
        (b"<html>Okapi", 1),
        ({"error": "Okapi"}, 1),
        ({"choices": [7]}, 1),
    ],
)
def test_a_lasting_fault_is_an_error_that_quotes_nothing(serve, answer, tries):
    endpoint = connect(server := serve())
    server.script = lambda _: answer
    [reply] = endpoint.answer([OPEN], {})
    assert (reply.failed, len(server.heard), "Okapi" in reply.text) == (True, tries, False)


def test_a_server_that_hangs_times_out(serve):
    endpoint, released = connect(server := serve(), timeout=1, retries=0), threading.Event()
    server.script = lambda _: released.wait()
    assert "TimeoutError" in endpoint.answer([OPEN], {})[0].text
    released.set()


def test_concurrency_is_reached_and_bounded(serve):
    endpoint = connect(server := serve(), concurrency=3)
    together, inside, seen = threading.Barrier(3, timeout=30), [], []

    def script(_):
        inside.append(1)
        together.wait()
        seen.append(len(inside))
        together.wait()
        inside.pop()
        return completion()

    server.script = script
    assert endpoint.answer([OPEN] * 12, {}) == [Reply("Yes.")] * 12
    assert set(seen) == {3}


def test_proxies_and_redirects_are_ignored(serve, monkeypatch):
    elsewhere = serve()
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, elsewhere.url.removesuffix("/v1"))
    endpoint = connect(server := serve())
    server.script = lambda _: (307, {"Location": f"{elsewhere.url}/chat/completions"})
    assert "307" in endpoint.answer([OPEN], {})[0].text
    assert elsewhere.heard == []


def test_https_needs_a_certificate_that_the_site_trusts(serve, tmp_path, monkeypatch):
    pem = tmp_path / "server.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    files = ["-keyout", pem, "-out", pem]
    subprocess.run([*making.split(), "subjectAltName=IP:127.0.0.1", *files], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    server = serve()
    accept = server.get_request
    server.get_request = lambda: (tls.wrap_socket(accept()[0], server_side=True), ("127.0.0.1", 0))
    server.url = server.url.replace("http", "https")
    with pytest.raises(ModelError, match="SSLCertVerificationError"):
        connect(server)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    assert connect(server).answer([OPEN], {}) == [Reply("Yes.")]


def test_only_this_machine_and_the_allow_list_are_permitted():
    """These are only parsed: nothing is looked up or sent."""
    for url in (
        "http://127.0.0.2:1",
        "http://[::1]:1/v1",
        "http://LOCALHOST/",
        "unix:///run/m.sock",
    ):
        assert require_permitted(url, []).is_local
    allowed = ["https://models.invalid:8443"]
    assert not require_permitted("https://Models.invalid:8443/v1", allowed).is_local
    for url in (
        "http://models.invalid:8443",
        "https://models.invalid",
        "http://localhost.invalid",
        "http://127.0.0.1.invalid",
        "http://127.0.0.1@models.invalid",
        "ftp://127.0.0.1",
    ):
        with pytest.raises(ModelError):
            require_permitted(url, allowed)


@pytest.mark.slow
def test_the_command_audits_a_unix_socket_with_no_network(overread, chest, serve, tmp_path_factory):
    socket_path = tmp_path_factory.mktemp("s") / "m.sock"
    server = serve(lambda _: completion("Yes.", {"Yes": 0.7, "No": 0.2}), socket_path)
    (key := overread.scratch / "key").write_text("s3cret\n")
    audit = ("audit", "--cohort", "chest", "--served-model", "m", "--api-key-file", key)
    audit += ("--probes", "factuality,overcaution,reliance", "--model")
    shown = overread(*audit, server.url, "--json").stdout
    pooled = {m["id"]: m["value"] for m in json.loads(shown)["metrics"] if not m["by"]}
    assert (
        pooled["factuality.accuracy"],
        pooled["reliance.dangerous"],
        pooled["reliance.scored"],
    ) == (0.5, 1, 1)
    assert "s3cret" not in shown
    heard = {
        (path, headers["Authorization"], a["model"], a["temperature"])
        for path, headers, a in server.heard
    }
    assert heard == {("/v1/chat/completions", "Bearer s3cret", "m", 0)}

    # In its empty namespace, the command can reach no host whether it is allowed or not.
    assert "allow-list" in overread(*audit, "https://models.invalid", code=2).stderr
    server.script = lambda _: (401, {})
    assert "--api-key-file" in overread(*audit, server.url, code=2).stderr


def test_a_servers_replies_serve_only_the_run_that_asked(serve, chest, vault, folders):
    server = serve()
    choice = {"model": server.url, "served_model": "m", "settings": {"limit": 1}}
    first, second = (audit_as_ordered(folders, vault, **choice) for _ in range(2))
    assert first.requests["computed"] == second.requests["computed"] == 3 * 14 + 3
    assert audit_as_ordered(folders, vault, resume=first.run.id).run == first.run
    assert any("could not be verified" in caution for caution in first.cautions)


@pytest.mark.slow
@pytest.mark.parametrize("where", ["--port=0", "--socket=s"])
def test_the_example_serves_any_function(overread, chest, vault, tmp_path, where):
    (tmp_path / "sighted.py").write_text(
        "def answer(turns, image, max_tokens):\n"
        "    assert turns[0][0] == 'user' and max_tokens\n"
        "    return 'Yes.' if image and image.size == (64, 64) else 'No.'\n"
    )
    example = Path(__file__).parents[3] / "examples/serve_function.py"
    command = [sys.executable, example, "sighted:answer", where]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            audit = ("audit", "--cohort", "chest", "--probes", "reliance", "--served-model", "m")
            overread(*audit, "--model", url, online=True)
        finally:
            server.kill()
    figures = vault.runs.get(None).figures
    assert (figure(figures, "reliance.ideal").k, figure(figures, "reliance.scored").k) == (48, 0)


@pytest.mark.slow
def test_transformers_serve_writes_what_generate_does(published, chest, vault, folders, tmp_path):
    """Its copy of the checkpoint asks for penalties, which the neutral settings turn off."""
    weights = shutil.copytree(published("llava"), tmp_path / "weights")
    own = json.loads((file := weights / "generation_config.json").read_text())
    file.write_text(json.dumps(own | {"repetition_penalty": 9.0, "no_repeat_ngram_size": 1}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = [Path(sys.executable).with_name("transformers"), "serve", weights, "--device", "cpu"]
    where = ["--host", "127.0.0.1", "--port", str(port)]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HOME": str(tmp_path)}
    with subprocess.Popen([*serve, *where], env=offline) as server:
        try:
            while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.2)
            url = f"http://127.0.0.1:{port}/v1"
            written = [
                request for request in parity.requests() if isinstance(request.want, Generate)
            ]
            suite = record_parity_suite(
                load_checkpoint(Weights(published("llava")), "fp32"), requests=written
            )
            replies = Endpoint(parse(url), str(weights), ClientOptions()).answer(
                written, suite.images
            )
            as_it_likes = Endpoint(parse(url), str(weights), ClientOptions(), sampling={})
            assert as_it_likes.answer(written[:2], suite.images) != replies[:2]
            results = audit_as_ordered(
                folders,
                vault,
                model=url,
                served_model=str(weights),
                settings={"limit": 1, "probes": ["factuality"]},
            )
        finally:
            server.kill()
    assert [reply.text for reply in replies] == [expected.reply.text for expected in suite.answers]
    assert (results.complete, results.requests["errors"]) == (True, 0)
    model = results.run.spec.model
    assert ("generation_config" in model.sampling, "top_k" in model.sampling_refused) == (
        True,
        True,
    )
    assert model.cautions == ()


@pytest.mark.parametrize(
    ("reply", "finish"),
    [
        ("No.", "stop"),
        ("<think>The angles</think>No.", "stop"),
        ("<think>The angles", "length"),
        (("The angles", "length"), "length"),
    ],
)
def test_the_example_server_says_when_a_reply_was_cut_off(reply, finish):
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/serve_function.py"))
    assert example["with_finish_reason"](reply)[1] == finish


def test_a_server_is_sent_a_system_turn_and_several_images_in_their_order(serve):
    images = {ImageRef(name): Image.new("RGB", (side, side)) for name, side in (("a", 8), ("b", 9))}
    first, second = images
    turns = (Turn("system", "Be brief."), Turn("user", "Before:", first, "Now:", second))
    endpoint = connect(server := serve())
    endpoint.answer([Request(turns, Generate(4))], images)
    system, user = server.heard[-1][2]["messages"]
    assert system == {"role": "system", "content": "Be brief."}
    assert [part.get("text") for part in user["content"]] == ["Before:", None, "Now:", None]
    assert len({part["image_url"]["url"] for part in user["content"][1::2]}) == 2
