"""The shapes in which servers send an answer and its reasoning."""

import pytest

from loopback import completion, servers
from overread.core.cohort import YES_NO
from overread.core.messages import Generate, NextToken, Reply, Request, Turn
from overread_models.server.address import parse
from overread_models.server.endpoint import Endpoint
from overread_models.server.transport import ClientOptions


@pytest.fixture(scope="module")
def ask():
    with servers() as start:
        server = start(lambda _: completion(likeliest={"Yes": 0.9}))
        endpoint = Endpoint(parse(server.url), "m", ClientOptions())

        def ask(message, want, likeliest=None):
            [choice] = completion(likeliest=likeliest)["choices"]
            server.script = lambda _: {"choices": [choice | {"message": message}]}
            return endpoint.answer([Request((Turn("user", "Is it?"),), want)], {})[0]

        yield ask
        endpoint.close()


def text(words, **more):
    return {"type": "text", "text": words, **more}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"content": [text("No.")]}, "No."),
        ({"content": text("No.")}, "No."),
        ({"content": ["N", text("o"), text("There is none.")]}, "No\nThere is none."),
        ({"content": [{"type": "thinking", "thinking": "Yes?"}, text("No.")]}, "No."),
        ({"content": [{"type": "reasoning", "summary": [text("Yes?")]}, text("No.")]}, "No."),
        ({"content": [text("Yes?", thought=True), text({"value": "No."})]}, "No."),
        ({"content": [{"type": "image_url"}, {"type": "output_text", "text": "No."}]}, "No."),
        ({"content": [{"type": "refusal", "refusal": "I cannot."}]}, "I cannot."),
        ({"content": []}, ""),
        ({"content": "No.", "reasoning_content": "Yes."}, "No."),
        ({"content": None, "reasoning_content": "\nNo.\n"}, "\nNo.\n"),
        ({"content": "", "reasoning": "**B**"}, "**B**"),
        ({"content": "", "reasoning": "Yes?</think>There is none."}, "There is none."),
        ({"content": [{"type": "thinking", "thinking": [text("No.")]}]}, "No."),
    ],
)
def test_the_text_is_the_reply(ask, message, expected):
    assert ask(message, Generate(9)) == Reply(expected)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"content": None, "reasoning_content": "Yes, the apices are in view."}, "reasoning"),
        ({"content": None, "reasoning": "Is it in view? Yes."}, "reasoning"),
        ({"content": [{"type": "redacted_thinking", "data": "x"}]}, "reasoning"),
        ({"content": [{"type": "image_url"}]}, "no text"),
        ({"content": [text(None)]}, "no text"),
        ({"content": 7}, "no text"),
    ],
)
def test_a_message_with_no_answer_is_a_failure(ask, message, cause):
    reply = ask(message, Generate(9))
    assert (reply.failed, cause in reply.text) == (True, True)


def test_the_first_token_of_a_thought_gives_no_probabilities(ask):
    message = {"content": "No.", "reasoning_content": "Yes"}
    assert ask(message, NextToken(YES_NO), {"Yes": 0.9, "No": 0.05}) == Reply("No.")
