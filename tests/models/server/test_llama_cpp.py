"""llama.cpp's real server, on a Unix socket, with a tiny random model."""

import http.client
import os
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest
from PIL import Image

import tiny_gguf
from overread.core.cohort import YES_NO, ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Generate, NextToken, Request, Turn
from overread_models.server import sampling
from overread_models.server.address import parse
from overread_models.server.endpoint import Endpoint
from overread_models.server.transport import ClientOptions, Failure
from overread_models.server.trying_out import try_out
from support import audit_as_ordered

pytestmark = pytest.mark.slow

DARK, LIGHT = ImageRef("dark"), ImageRef("light")
IMAGES = {DARK: Image.new("L", (40, 40), 20), LIGHT: Image.new("L", (40, 40), 230)}
CONTEXT = 1024


def is_healthy(path):
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock, suppress(OSError):
        connection.sock.connect(str(path))
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """Gives a function that starts a server with these flags, and returns its URL."""
    if not (program := os.environ.get("OVERREAD_TEST_LLAMA_SERVER")):
        pytest.skip("OVERREAD_TEST_LLAMA_SERVER does not name llama.cpp's llama-server")
    model, tower = tiny_gguf.save(tmp_path_factory.mktemp("gguf"))

    def start(*flags, sees=True):
        path = tmp_path_factory.mktemp("s") / "m.sock"
        command = [program, "--model", model, "--host", path, "--alias", "m", "--offline"]
        command += ["--ctx-size", CONTEXT, "--parallel", 1, "--threads", 1, "--cache-ram", 0]
        command += ["--mmproj", tower, *flags] if sees else flags
        one_thread = {"OMP_NUM_THREADS": "1", "HOME": str(path.parent)}
        server = running.enter_context(subprocess.Popen(list(map(str, command)), env=one_thread))
        running.callback(server.kill)
        while not is_healthy(path):
            assert server.poll() is None
            time.sleep(0.05)
        return f"unix://{path}"

    with ExitStack() as running:
        yield start


@pytest.fixture(scope="module")
def plain(serve):
    return serve()


def connect(url, **more):
    return Endpoint(parse(url), "m", ClientOptions(retries=0), **more)


def about(image, want, words="Is the lung clear?"):
    return Request((Turn("user", image, words),), want)


@pytest.mark.parametrize(
    "flags",
    [
        ("--repeat-penalty", 9),
        ("--frequency-penalty", 2, "--presence-penalty", 2),
        ("--dry-multiplier", 9, "--dry-allowed-length", 1),
        ("--xtc-probability", 1, "--xtc-threshold", 0.01),
    ],
)
def test_its_own_sampling_flags_change_no_reply(serve, plain, flags):
    url, asked = serve(*flags), [about(DARK, Generate(60))]
    [greedy] = connect(plain, sampling={}).answer(asked, IMAGES)
    assert (len(greedy.text.split()), greedy.finish) == (60, "length")
    assert connect(url, sampling={}).answer(asked, IMAGES) != [greedy]
    assert connect(url).answer(asked, IMAGES) == [greedy]


def test_it_gives_probabilities_that_depend_on_the_image(plain):
    asked = [about(image, NextToken(YES_NO)) for image in (DARK, LIGHT, DARK)]
    dark, light, again = connect(plain).answer(asked, IMAGES)
    assert len(dark.scores) == 2
    assert again.scores == pytest.approx(dark.scores, abs=0.01)
    assert light.scores != pytest.approx(dark.scores, abs=0.1)


def test_a_reply_that_would_not_fit_is_found_though_the_server_takes_the_request(plain):
    endpoint = connect(plain)
    room = CONTEXT - endpoint.prompt_tokens(about(DARK, Generate(1)), IMAGES)
    assert try_out(endpoint, about(DARK, Generate(room - 4)), IMAGES, "") == []
    too_long = about(DARK, Generate(room + 4))
    [cut] = endpoint.answer([too_long], IMAGES)
    assert (cut.finish, len(cut.text.split()) <= room) == ("length", True)
    with pytest.raises(ModelError, match=f"past the server's context.*{CONTEXT} tokens") as raised:
        try_out(endpoint, too_long, IMAGES, "")
    assert "--ctx-size" in raised.value.remedy


def test_an_overflow_says_so(plain):
    endpoint, request = connect(plain), about(DARK, Generate(1), "Okapi " * CONTEXT)
    [reply] = endpoint.answer([request], IMAGES)
    assert reply.text == (
        "The server answered with HTTP status 400. The request is past its context. It said: "
        '"request N tokens exceeds the available context size N tokens try increasing it"'
    )
    with pytest.raises(Failure, match=rf"context size \({CONTEXT} tokens\)"):
        endpoint.prompt_tokens(request, IMAGES)


def test_a_server_with_no_vision_tower_says_so(serve):
    with pytest.raises(ModelError, match=r"image input is not supported.*provide the mmproj"):
        connect(serve(sees=False))


def test_a_whole_audit_runs(plain, chest, vault, folders):
    settings = {"limit": 2, "probes": ["factuality", "reliance"]}
    results = audit_as_ordered(folders, vault, model=plain, served_model="m", settings=settings)
    model = results.run.spec.model
    assert (results.complete, results.requests["errors"]) == (True, 0)
    assert (model.token_probabilities, model.sampling, model.cautions) == (
        True,
        sampling.NEUTRAL,
        (),
    )
