"""How fast a model has answered."""

from overread.vault.store import Vault


def pace(vault: Vault, model: str) -> tuple[int, float]:
    """The requests that the model with this identity has answered, and the seconds they took."""
    [row] = vault._store.rows(
        "SELECT count(*) AS requests, total(seconds) AS seconds FROM exchanges "
        "WHERE model = ? AND finish != 'error'",
        model,
    )
    return row["requests"], row["seconds"]
