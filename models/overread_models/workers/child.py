"""A child process that answers each message with one of its own, and dies with its parent.

It is a new interpreter, so it has none of the parent's memory, and it is not told where the vault
or the passphrase is. It answers in JSON and not by pickle, so it cannot make the parent run code.
"""

import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from overread import sandbox
from overread.core.errors import ModelError, OverreadError, ParityError
from overread.core.text import crash_summary
from overread.sandbox import egress


class Died(Exception):
    """The child has gone, or cannot go on."""


class Child:
    def __init__(
        self, module: str, environment: Mapping[str, str], reaches: Sequence[str] = ()
    ) -> None:
        """Start the process.

        One that `reaches` other machines starts outside the sandbox, behind a connection filter
        that allows only those.
        """
        self._ending, self._closing = ExitStack(), threading.Lock()
        if reaches:
            channel, lifeline = egress.relay(module, reaches)
            self._pipe = Connection(channel)
            self._ending.callback(os.close, lifeline)
            return
        inherited = {
            k: v for k, v in os.environ.items() if k == sandbox.CAP or not k.startswith("OVERREAD_")
        }
        self._pipe, theirs = Pipe()
        with theirs:
            # Its output is discarded, since a library could print a prompt. It has its own session,
            # so that Ctrl-C reaches only the parent.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                env=inherited | dict(environment),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._ending.enter_context(process)
        self._ending.callback(process.kill)

    def exchange(self, message: bytes) -> bytes:
        try:
            self._pipe.send_bytes(message)
            return self._pipe.recv_bytes()
        except (EOFError, OSError):
            raise Died("It was killed, or ran out of memory.") from None

    def ask(self, message: object) -> Any:
        """Send a message and return the child's answer, or raise the error that it met."""
        match json.loads(self.exchange(pickle.dumps(message))):
            case {"cause": cause, "remedy": remedy, "parity": parity}:
                raise (ParityError if parity else ModelError)(cause, remedy=remedy)
            case {"crash": summary}:
                raise Died(summary)
            case {"answer": answer}:
                return answer
        raise Died("Its answer is not understood.")

    def close(self) -> None:
        """End the child, from any thread. An exchange that is under way raises `Died`."""
        with self._closing:
            self._ending.close()


def encode_answer(answer: object) -> bytes:
    return json.dumps({"answer": answer}).encode()


def encode_error(error: BaseException) -> bytes:
    if isinstance(error, OverreadError):
        parity = isinstance(error, ParityError)
        return json.dumps({"cause": error.cause, "remedy": error.remedy, "parity": parity}).encode()
    if isinstance(error, MemoryError):
        error = Died("It ran out of memory.")
    why = str(error) if isinstance(error, Died) else crash_summary(error)
    return json.dumps({"crash": why}).encode()


def serve(respond: Callable[[bytes], bytes]) -> NoReturn:
    """Run a child's main loop: enter the sandbox, then answer messages until the first error."""
    sandbox.silence()
    sandbox.enter(cuda=True)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    pipe = Connection(int(sys.argv[1]))
    try:
        while True:
            pipe.send_bytes(respond(pipe.recv_bytes()))
    except Exception as error:
        pipe.send_bytes(encode_error(error))
    finally:
        os._exit(1)


def _exit_with_parent() -> None:
    """Exit when standard input closes, which it does however the parent ends."""
    os.read(0, 1)
    os._exit(1)
