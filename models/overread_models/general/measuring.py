"""Counts the tokens of requests on the general route, with the model's own processor."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from jinja2 import TemplateError
from PIL.Image import Image, new

from overread.core.cohort import ImageRef
from overread.core.messages import Generate, Request, Turn
from overread_models.backends import GraphFailure
from overread_models.chat import Chat
from overread_models.families import Size
from overread_models.general.stock_model import Inputs, StockModel
from overread_models.prompt_size import Measurement, RequestShape, TokenCounter

_WITH_IMAGE = Request((Turn("user", ImageRef(""), "Say yes."),), Generate(1))


class GeneralCounter(TokenCounter):
    """Learns what an image costs from a blank one of its size. It adds its own `cautions`."""

    def __init__(
        self,
        stock: StockModel,
        chat: Chat,
        inputs: Callable[[Request, Sequence[Image]], Inputs],
        cautions: tuple[str, ...],
    ) -> None:
        super().__init__(stock.runtime_config, chat, lambda: 0)
        self._stock, self._inputs, self._own_cautions = stock, inputs, cautions
        self._known_cost = lru_cache(maxsize=4096)(self._cost)

    def measure(self, shapes: Sequence[RequestShape]) -> Measurement:
        most = max(len(shape.sizes) for shape in shapes)
        if most > 1 and not self._stock.marks_images:
            refusal = (
                f"The model takes one image at a time, and the plan shows up to {most}.",
                "Show one part in the profile's `show`, and leave out the probe temporal.",
            )
            return Measurement(context=self._config.context, refusal=refusal)
        found = super().measure(shapes)
        return found.replace(cautions=(*self._own_cautions, *found.cautions))

    def _text(self, size: Size) -> str:
        return self._config.image_placeholder * self._known_cost(size)

    def _cost(self, size: Size) -> int:
        """Return how many tokens take the place of the template's one for an image."""
        try:
            made = self._inputs(_WITH_IMAGE, [self._stock.shown(new("RGB", size, "gray"))])
        except TemplateError:
            raise
        except Exception as error:
            raise GraphFailure(
                f"The model's processor refuses an image of {size[0]} by {size[1]} pixels "
                f"({type(error).__name__})."
            ) from None
        marked = self._chat.prompt(_WITH_IMAGE, [self._config.image_placeholder])
        return int(made["input_ids"].shape[1]) - len(marked) + 1
