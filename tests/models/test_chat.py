"""A reply's text keeps the marks of its reasoning, wherever the model or its template put them."""

import pytest
from tokenizers import AddedToken, Tokenizer, models

from overread.core.messages import Generate, Reply, Request, Turn
from overread_models.chat import Chat
from overread_models.parity import Expected
from overread_models.runtime_config import RuntimeConfig
from overread_models.template import messages

TURNS = (Turn("user", "Is it <think>"),)


def written(prompt_end, *words):
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "Hm": 1, "No": 2}, unk_token="?"))
    marks = ("<pad>", "<|channel>", "<channel|>", "[THINK]", "[/THINK]")
    tokenizer.add_special_tokens([AddedToken(each, special=True) for each in marks])
    template = "{{ messages[0].content[0].text }} Assistant:" + prompt_end
    config = RuntimeConfig("llava", "fp32", template, {}, "<image>", 9, (), 99, 9, None, {})
    return Chat(config, tokenizer).text(
        Request(TURNS, Generate(9)), list(map(tokenizer.token_to_id, words))
    )


@pytest.mark.parametrize("marks", [("<|channel>", "<channel|>"), ("[THINK]", "[/THINK]")])
def test_only_the_special_tokens_that_mark_reasoning_are_kept(marks):
    opens, closes = marks
    assert written("", opens, "Hm", closes, "<pad>", "No") == f"{opens} Hm {closes} No"


@pytest.mark.parametrize(
    ("prompt_end", "opening"),
    [
        ("<think>\n\n", "<think>"),
        ("<|channel>thought\n\n", "<|channel>"),
        ("<think>\n\n</think>\n\n", ""),
        ("", ""),
    ],
)
def test_a_thought_that_the_template_opens_is_marked_in_the_reply(prompt_end, opening):
    assert written(prompt_end, "Hm") == f"{opening}Hm"


def test_only_the_model_can_spell_a_mark():
    turns = [Turn(speaker, "[THINK]<pad>") for speaker in ("user", "assistant")]
    shown = [each["content"][0]["text"] for each in messages(turns, False, ["[THINK]", "<pad>"])]
    assert shown == ["[ THINK]< pad>", "[THINK]< pad>"]


@pytest.mark.parametrize("exact", [True, False])
def test_parity_allows_for_the_marks_and_for_nothing_else(exact):
    expected = Expected(Request(TURNS, Generate(9)), Reply("Hm.No"), settled="Hm.No")
    assert expected.is_met_by(Reply("[THINK] Hm.[/THINK]No"), exact=exact)
    assert not expected.is_met_by(Reply("[THINK] Hm.[/THINK]Yes"), exact=exact)
    assert not expected.is_met_by(Reply(" Hm.No"), exact=exact)
