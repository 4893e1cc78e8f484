"""From a figure to the stored trials and exchanges behind it."""

from overread.vault.audit import AuditLog
from overread.vault.database import Encrypted


class Evidence:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log
