"""Mined pairs, and the embeddings that they were mined from."""

from overread.vault.audit import AuditLog
from overread.vault.database import Encrypted


class Pairs:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log
