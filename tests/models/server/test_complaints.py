"""A server's own error is shown, as text and with nothing of a patient in it."""

import json
import re
import socket
import threading

import pytest
from PIL import Image

from loopback import completion, servers
from overread.core.cohort import YES_NO, ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Generate, NextToken, Reply, Request, Turn
from overread_models.server import complaints
from overread_models.server.address import parse
from overread_models.server.endpoint import Endpoint
from overread_models.server.transport import MAX_REPLY_BYTES, ClientOptions, Failure, Transport
from overread_models.text_only import TextEndpoint

FILM = ImageRef("film")
IMAGES = {FILM: Image.new("L", (8, 8), 90)}
INDICATION = "Mrs Long, 83, MRN 4471902, is in the memory service with a large \u00f6dema."
OPEN = Request((Turn("user", FILM, f"{INDICATION}\nDescribe it."),), Generate(9))


@pytest.fixture
def serve():
    with servers() as start:
        yield start


def connect(server, **more):
    return Endpoint(parse(server.url), "m", ClientOptions(backoff=0.001, **more))


def replying(server, script, request=OPEN):
    endpoint = connect(server)
    server.heard.clear()
    server.script = script
    [reply] = endpoint.answer([request], IMAGES)
    return reply


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "Licence 7 ran out", "type": "BadRequestError", "code": 400}},
        {"object": "error", "message": "Licence 7 ran out"},
        {"error": "Licence 7 ran out"},
        {"detail": "Licence 7 ran out"},
        {"detail": [{"msg": "Licence 7 ran out", "input": "unread"}]},
        b"Licence 7\r\nran out\n",
        b"<html><head><title>400</title></head><body><p>Licence 7 ran out</p></body></html>",
    ],
)
def test_a_refused_greeting_is_quoted(serve, body):
    with pytest.raises(ModelError, match='It said: "Licence 7 ran out"') as raised:
        connect(serve(lambda _: (400, {}, body)))
    assert "Check that it is running" not in raised.value.remedy


def test_a_quotation_is_one_short_line_with_no_key_or_image(serve):
    def script(asked):
        return 401, {}, {"error": f"\x1b[2Jkey s3cret\nis wrong {asked} {'for ever ' * 9999}"}

    with pytest.raises(ModelError, match=r"\ufffd\[2Jkey \[...\] is wrong") as raised:
        connect(serve(script), api_key="s3cret")
    assert ("iVBOR" in raised.value.cause, len(raised.value.cause) < 600) == (False, True)


def test_a_dead_engine_cannot_repeat_an_earlier_request_to_the_greeting(serve):
    with pytest.raises(ModelError, match="The worker died") as raised:
        connect(serve(lambda _: (503, {}, {"error": "The worker died: Okapi, 83, has a mass"})))
    assert not any(word in raised.value.cause for word in ("Okapi", "83,", "mass"))


@pytest.mark.parametrize("status", [200, 400, 500])
@pytest.mark.parametrize("echo", [json.dumps, repr, lambda asked: str(asked).upper()])
def test_an_echo_leaves_nothing_of_the_patient(serve, status, echo):
    def script(asked):
        return status, {}, {"error": f"Invalid input: {echo(asked)} gave 'No effusion is seen'"}

    reply = replying(serve(), script)
    said = reply.text.partition("It said: ")[2]
    fields = {"model", "messages", "role", "user", "content", "max_tokens", "n"}
    assert (reply.failed, said.startswith('"Invalid input:')) == (True, True)
    assert set(re.findall(r"\w+", said.lower())) - fields == {"invalid", "input"}


@pytest.mark.parametrize(
    ("message", "shown", "cause"),
    [
        (  # vLLM
            "The decoder prompt (length 5121) is longer than the maximum model length of 4096.",
            "The decoder prompt length N is longer than the maximum model length of N.",
            "context",
        ),
        (
            "At most 1 image(s) may be provided in one prompt.",
            "At most N images may be provided in one prompt.",
            None,
        ),
        (  # transformers
            "The prompt has 812 tokens, but the model takes at most 512, prompt and answer",
            "The prompt has N tokens, but the model [...] at most N, prompt and [...]",
            "context",
        ),
        (
            "CUDA out of memory. Tried to allocate 2.00 GiB",
            "CUDA out of memory. Tried to allocate N GiB",
            "memory",
        ),
        ("A system prompt is required", "A system prompt is required", None),
        ("Okapi is not in the ward", "", None),
    ],
)
def test_the_usual_errors_can_still_be_read(message, shown, cause):
    asked = "Is there an effusion in this image?"
    assert (complaints.masked(message, asked), complaints.cause_in(message, asked)) == (
        shown,
        cause,
    )


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("CUDA out of memory", "It ran out of memory."),
        ("request (9 tokens) exceeds the available context size", "is past its context."),
        ("This model's maximum context length is 8 tokens", "is past its context."),
        ("A system prompt is required", 'It said: "A system prompt is required"'),
        ("Licence expired", "Its words are withheld"),
    ],
)
def test_the_cause_is_shown_though_the_request_has_its_words(serve, message, shown):
    words = "Context: poor memory. Heart size and maximum length of the mass are required."
    request = Request((Turn("user", FILM, words),), Generate(9))
    assert shown in replying(serve(), lambda _: (400, {}, {"error": message}), request).text


def test_an_echo_is_not_taken_for_a_cause():
    asked = "Dates have gone out of memory."
    assert complaints.cause_in(f"Bad input: {asked} {'A' * 60}/oom+{'A' * 60}", asked) is None


@pytest.mark.parametrize(
    ("status", "remedy"), [(400, "no system turn"), (401, "--judge-api-key-file")]
)
def test_a_judge_that_needs_a_system_turn_is_refused_in_its_own_words(serve, status, remedy):
    def script(asked):
        is_briefed = asked["messages"][0]["role"] == "system"
        return (
            completion() if is_briefed else (status, {}, {"error": "A system prompt is required"})
        )

    with pytest.raises(ModelError, match=r"be the judge.*A system prompt is required") as raised:
        TextEndpoint(parse(serve(script).url), "m", ClientOptions())
    assert (remedy in raised.value.remedy, "running" in raised.value.remedy) == (True, False)


WHOLE = json.dumps(completion()).encode()


@pytest.mark.parametrize(
    "lost",
    [
        (200, {"Content-Length": len(WHOLE)}, WHOLE[:20]),
        (200, {"Transfer-Encoding": "chunked"}, b"%x\r\n%s" % (len(WHOLE), WHOLE[:20])),
        (200, {"Transfer-Encoding": "chunked"}, b"-5\r\n" + WHOLE),
        WHOLE[:20],
        b"",
    ],
)
def test_a_connection_lost_in_mid_reply_is_tried_again(serve, lost):
    answers = iter([lost, lost, completion()])
    assert replying(serve(), lambda _: next(answers)) == Reply("Yes.")
    reply = replying(server := serve(), lambda _: lost)
    assert ("lost in the middle" in reply.text, len(server.heard)) == (True, 4)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"[" * 200_000, "nested more than 32 deep"),
        (b'{"model": %s}' % (b"[" * 900 + b"]" * 900), "nested more than 32 deep"),
        ((400, {}, b'{"error":' * 200_000), "status 400"),
        (b" " * MAX_REPLY_BYTES + WHOLE, "longer than 16 MiB"),
        ((200, {"Content-Length": 9}, b'{"a": 1,}'), "not JSON"),
    ],
    ids=range(5),
)
def test_unreadable_json_is_a_clear_error(serve, body, said):
    reply = replying(server := serve(), lambda _: body)
    assert (reply.failed, said in reply.text, len(server.heard)) == (True, True, 1)
    with pytest.raises(ModelError, match=said):
        connect(server)


def test_a_probability_past_any_float_is_an_error(serve):
    huge = completion(likeliest={"Yes": 0.5})
    huge["choices"][0]["logprobs"]["content"][0]["top_logprobs"][0]["logprob"] = -(10**400)
    server = serve(lambda _: completion(likeliest={"Yes": 0.5}))
    assert (
        "malformed" in replying(server, lambda _: huge, Request(OPEN.turns, NextToken(YES_NO))).text
    )


def test_a_refusal_is_read_though_the_server_hangs_up_before_the_body_is_sent(tmp_path_factory):
    def refuse():
        with listening.accept()[0] as caller:
            caller.recv(100)
            caller.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    with socket.socket(socket.AF_UNIX) as listening:
        listening.bind(path := str(tmp_path_factory.mktemp("s") / "m.sock"))
        listening.listen()
        threading.Thread(target=refuse, daemon=True).start()
        transport = Transport(parse(f"unix://{path}"), ClientOptions(retries=0))
        with pytest.raises(Failure, match=r"413.*max_pixels"):
            transport.post("/chat/completions", "x" * 2**22, patient_text="")
