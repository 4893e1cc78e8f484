"""Reasoning apart from the answer. The replies are model-written and model-labelled."""

import pytest

from overread.battery.answers.answer_extraction import bare
from overread.battery.answers.cleaning import visible_text
from overread.battery.answers.deliberation import is_reasoning
from overread.battery.answers.reasoning import opens_with_reasoning, outside_reasoning
from overread.judge.compact.choice import reading

QUESTION = "Is there a pneumothorax?"
YES_NO = {"yes": "yes", "no": "no"}
THOUGHT = "A first guess at the answer: yes. Yes, the apices are in view. That line is a skin fold."
MARKED = [
    ("<think>", "</think>"),
    ("<think>\n", "\n</think>\n\n"),
    ("<THINKING>", "</THINKING>"),
    ('<think type="private">', "</think>"),
    ("<seed:think>", "</seed:think>"),
    ("<longcat_think>", "</longcat_think>"),
    ("<scratchpad>", "</scratchpad>"),
    ("&lt;think&gt;", "&lt;/think&gt;"),
    ("[THINK]", "[/THINK]"),
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),
    ("<unused94>thought\n", "<unused95>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|begin_of_thought|>\n", "\n<|end_of_thought|>\n<|begin_of_solution|>\n"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("analysis We need to look. ", " assistant final "),
    ("```thinking\n", "\n```\n"),
    ('<details type="reasoning" done="true">\n<summary>Thought for 2 s</summary>\n', "</details>"),
    ("Thinking...\n", "\n...done thinking.\n\n"),
    ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"),
    ("<SUMMARY>I will look.</SUMMARY> <CAPTION>A film.</CAPTION> <REASONING>", "</REASONING>"),
]
LAID_OUT = [
    ("## Thinking\n", "\n\n## Final Response\n"),
    ("## Thinking\r\n", "\r\n\r\n## Final Response\r\n"),
    ("### Thought Process\n", "\n### Answer\n"),
    ("**Thinking:** ", "\n**Response:** "),
    ("Thought: ", "\nFinal Answer: "),
    ("Thinking Process:\n\n1. ", "\n\n**Final Answer:**\n"),
    ("Here is my thought process:\n", "\nHere is my response:\n"),
    ("thought\n", ""),
    ("thought\n", "\n"),
    ("thought ", "\n\n"),
]
EXPLAINED = [("**Reasoning:** ", "\n\n**Answer:** "), ("Rationale: ", " Answer: ")]
LONE = [("", "</think>"), ("", "<channel|>"), ("", "assistantfinal"), ("", "\n## Final Response\n")]


@pytest.mark.parametrize(("opens", "closes"), [*MARKED, *LAID_OUT, *EXPLAINED, *LONE])
def test_the_answer_is_what_follows_the_reasoning(opens, closes):
    for answer in ("No.", "No, there is no pneumothorax.", "There is no pneumothorax."):
        reply = f"{opens}{THOUGHT}{closes}{answer}"
        assert visible_text(reply) == answer
        assert reading(reply, QUESTION, YES_NO, None) == "no"
        assert opens_with_reasoning(reply)


@pytest.mark.parametrize("opens", [opens for opens, _ in (*MARKED, *LAID_OUT)])
@pytest.mark.parametrize("end", [" So I will", "\nYes, the apices are in view.", "\nIs it? Yes."])
def test_a_thought_that_never_ends_is_not_mined(opens, end):
    reply = f"{opens}{THOUGHT}{end}"
    assert (reading(reply, QUESTION, YES_NO, None), is_reasoning(reply)) == ("unreadable", True)


def test_a_last_line_is_no_answer_if_the_token_limit_ended_the_thought():
    assert is_reasoning(f"thought\n{THOUGHT}\nNo.")
    assert not is_reasoning(f"## Thinking\n{THOUGHT}\n## Final Response\nNo, there is")


@pytest.mark.parametrize(("opens", "closes"), [*LAID_OUT, *EXPLAINED])
def test_an_answer_that_only_layout_sets_apart_is_left_to_the_judge(opens, closes):
    assert bare(f"{opens}{THOUGHT}{closes}No.", YES_NO) is None


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>Yes?</think>No.<think>Or yes", "No."),
        ("<think>a</think>\n<think>b</think>\nNo.", "No."),
        ("<think>It says <analysis>yes</analysis>, and yes.</think>No.", "No."),
        ("<think>Yes?</think>No.</think>", "No."),
        ("<think>Yes?</think>Yes, or so I thought.</think>No.", "No."),
        ("<think>Yes?</thinking>No.", "No."),
        ("<think>It may be yes. <answer>No</answer>", "answer: No."),
        ("<|channel|>final<|message|>No.<|return|>", "No."),
        ("finalNo.", "No."),
        ("Thought: Yes?\nAnswer: No\n\nQuestion: And an effusion?\nAnswer: Yes", "No"),
        ("thought\nAnswer: yes. Wait, that is a skin fold. Let me look at", ""),
        ('{"reasoning": "Yes, it is \\"in view\\".", "answer": "No"}', "answer: No"),
        ('{"thoughts": ["Yes.", "A fold."], "answer": "No"}', "answer: No"),
        ('{"reasoning": "Yes, the apices are', ""),
    ],
)
def test_irregular_reasoning(reply, answer):
    assert visible_text(reply).partition("\n\n")[0] == answer


@pytest.mark.parametrize(
    "report",
    [
        "Analysis:\nSmall left effusion.\n\nConclusion:\nEffusion.",
        "FINDINGS:\n  Lungs: clear.\n\nIMPRESSION:\n1. Normal.",
        "Reasoning: the left angle is blunted.\nImpression: left effusion.",
        "Thought to be a left effusion.",
        "Reason for study: cough.\nResponse: partial.\nFinal report:\nSmaller mass.",
        "analysis of the film shows an effusion.",
        "Answer: No\nReasoning: the markings reach the edge.",
        '{"reasoning": "The left angle is blunted."}',
    ],
)
def test_an_ordinary_text_is_kept_whole(report):
    assert (outside_reasoning(report), opens_with_reasoning(report)) == (report, False)


@pytest.mark.parametrize(
    "thought",
    ["<think>An effusion?</think>", "thought\nIs it an effusion? It is not.", "## Thinking\nHm.\n"],
)
def test_a_report_after_a_thought_keeps_its_layout(thought):
    report = "FINDINGS:\n  Lungs: clear.\n\nIMPRESSION:\n1. Normal."
    assert outside_reasoning(thought + report) == report
