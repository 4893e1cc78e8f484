"""One user's session with the vault, whose work runs off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Concatenate, ParamSpec, TypeVar

from overread.vault.roles import allows
from overread.vault.store import Vault

P = ParamSpec("P")
T = TypeVar("T")


async def apart(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function on a thread of its own, which quitting does not wait for."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def attempt() -> None:
        try:
            outcome.set_result(work(*args, **kwargs))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return await asyncio.wrap_future(outcome)


class Session:
    """One user's session. While locked, it holds no key, starts no work and returns no result."""

    def __init__(self, vault: Vault, passphrase: str) -> None:
        self.user = vault.user
        self._open = asyncio.Event()
        self._keys: tuple[Vault, str] | None = None
        self.unlock(vault, passphrase)

    @property
    def locked(self) -> bool:
        return self._keys is None

    def may(self, action: str) -> bool:
        """Say whether to offer an action. Services check again, against the current roles."""
        return allows(self.roles, action)

    def unlock(self, vault: Vault, passphrase: str) -> None:
        """Unlock the session. Its connection stays open, so nobody replaces the key meanwhile."""
        self._keys, self.roles = (vault, passphrase), vault.roles
        self._open.set()

    def lock(self) -> None:
        if self._keys:
            self._keys[0].close()
        self._keys = None
        self._open.clear()

    async def do(
        self, work: Callable[Concatenate[Vault, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call a use case with the vault. Its thread's connection ends with it."""

        def closing(vault: Vault) -> T:
            try:
                return work(vault, *args, **kwargs)
            finally:
                vault.close()

        try:
            return await apart(closing, (await self.unlocked())[0])
        finally:
            if not ((task := asyncio.current_task()) and task.cancelling()):
                await self.unlocked()

    async def unlocked(self) -> tuple[Vault, str]:
        """Wait until unlocked, and return the vault and the passphrase, which a job needs."""
        while self._keys is None:
            await self._open.wait()
        return self._keys
