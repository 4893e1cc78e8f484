"""Shows a slice's values through windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from overread.core.strips import by_strips
from overread.core.study import Window


def windowed(values: NDArray[Any], windows: Sequence[Window]) -> Image.Image:
    """Return a grey image for one window, and red, green and blue for three."""

    def shown(strip: NDArray[Any]) -> NDArray[Any]:
        exact = strip.astype(np.float64)
        shares = [np.clip((exact - low) / ((high - low) or 1), 0, 1) for low, high in windows]
        return np.asarray(np.rint(255 * np.stack(shares, axis=-1)), np.uint8)

    channels = by_strips(shown, values)
    return Image.fromarray(channels[..., 0] if len(windows) == 1 else channels)
