"""Writes the grades file that a review page would, with no browser."""

import base64
import json
import os
import re
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM


def page_in(vault, html):
    return vault.reviews.page(re.search(r'data-page="(\w+)"', Path(html).read_text())[1])


def write_grades(path, page, **content):
    """`content` is `answers` and `saved`, and since the first release also `times`."""
    nonce, bound = os.urandom(12), f"{page.id} grades".encode()
    sealed = nonce + AESGCM(page.key).encrypt(nonce, json.dumps(content).encode(), bound)
    grades = base64.b64encode(sealed).decode()
    path.write_text(json.dumps({"format": 1, "page": page.id, "grades": grades}))
    return path
