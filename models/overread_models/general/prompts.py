"""The chat template of a model on the general route, and what stands in where it has none."""

from dataclasses import dataclass

from tokenizers import Tokenizer

from overread_models.chat import Chat, Tokens, _Conversation
from overread_models.runtime_config import RuntimeConfig

_FIXED_DATE = (
    "{% macro strftime_now(form) %}{{ form | replace('%Y', '2025') | replace('%m', '01')"
    " | replace('%d', '01') | replace('%b', 'Jan') | replace('%B', 'January')"
    " | replace('%A', 'Wednesday') }}{% endmacro %}"
)

_TURNS = """\
{% for turn in messages %}{% for part in turn.content if part.type == 'image' %}IMAGE{% endfor %}
{% endfor %}
{% for turn in messages %}
{% set texts = turn.content | selectattr('type', '==', 'text') | map(attribute='text') %}
{% set text = texts | map('trim') | join('\\n') %}
{% if turn.role == 'system' %}{{ raise_exception('There is no system role.') }}{% endif %}
{{ '' if loop.first else ' ' }}{% if turn.role != 'user' or text.endswith(':') %}{{ text }}\
{% else %}{{ BEFORE ~ text ~ AFTER }}{% endif %}
{% endfor %}"""


@dataclass(frozen=True, slots=True)
class PromptForm:
    """The words around each question, for a model with no chat template.

    A question that ends with a colon has a form of its own, from a profile, and gets no more.
    `appended` is what the model's processor adds to the end of a prompt.
    """

    before: str
    after: str
    appended: str = ""

    def template(self, image: str) -> str:
        words = _TURNS.replace("BEFORE", repr(self.before)).replace("AFTER", repr(self.after))
        return words.replace("IMAGE", f"{{{{ {image!r} }}}}")

    @property
    def caution(self) -> str:
        return (
            f'The model has no chat template, so each question is put as "{self.before}…'
            f"{self.after}\", unless it ends with a colon, as a profile's template may."
        )


def form_for(model_type: str) -> PromptForm:
    """Return PaliGemma's form from its model card, or else BLIP-2's (arXiv 2301.12597)."""
    if model_type == "paligemma":
        return PromptForm("answer en ", "", appended="\n")
    return PromptForm("Question: ", " Answer:")


def on_a_fixed_date(template: str) -> str:
    """Return a template that gives the same prompt every day. Mistral's tells the date."""
    return _FIXED_DATE + template if "strftime_now" in template else template


class GeneralChat(Chat):
    """A `Chat` for a model whose reply may not directly follow the template's text."""

    def __init__(
        self, config: RuntimeConfig, tokenizer: Tokenizer, appended: str, *, has_encoder: bool
    ) -> None:
        super().__init__(config, tokenizer)
        self._appended, self._has_encoder = appended, has_encoder

    def _prompt(self, asked: _Conversation, images: tuple[str, ...], reply: str = "") -> Tokens:
        if not self._has_encoder:
            return super()._prompt(asked, images, self._appended + reply)
        # The decoder's text starts afresh, with no space before it.
        own = self._tokenizer.encode(reply.lstrip(" "), add_special_tokens=False).ids
        return (*super()._prompt(asked, images), *own)
