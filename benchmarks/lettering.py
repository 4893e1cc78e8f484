"""Measures how often images are held for burned-in text, as they are and with text drawn on them.

python benchmarks/lettering.py FOLDER
"""

import random
import sys
from collections import Counter
from pathlib import Path

from PIL import ImageDraw, ImageFont

from overread.ingest import scan
from overread.ingest.burned_in.identifiers import suspect_text

TEXTS = (
    "",
    "AP PORTABLE",
    "PORTABLE SEMI-UPRIGHT",
    "EXAMPLE^ANN 12345678",
    "Doe, Jane\nMRN 4821193\nDOB 1950-03-04",
    "EXAMPLE^ANN\nID 90417733",
    "DOE JOHN\n90417733",
)
PLACES = {"top left": (0.02, 0.015), "over the abdomen": (0.5, 0.88)}


def main(folder: Path) -> None:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    seeded, held = random.Random(0), Counter[tuple[str, str]]()
    for path in files:
        film = scan.load(path, show_held=True)[1].image
        for text in TEXTS:
            for place, (across, down) in PLACES.items():
                image, font = film.copy(), ImageFont.load_default(seeded.randint(12, 36))
                at = across * image.width, down * image.height
                ImageDraw.Draw(image).text(at, text, "white", font)
                held[text, place] += suspect_text(image)
    for (text, place), count in held.items():
        print(f"{text!r}, {place}: {count} of {len(files)} held")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
