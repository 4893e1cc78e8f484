"""A worker whose model echoes its prompts, and has the faults that they and its slot name."""

import os
import signal

from overread.core.messages import Reply
from overread.core.model_info import LocalModelInfo
from overread_models.workers import child, worker


class Frail:
    broken = False
    halved_batches = 0

    def answer(self, requests, images):
        prompts, fault = [request.turns[0].text for request in requests], os.environ["FAULT"]
        if "poison" in prompts:
            os.kill(os.getpid(), signal.SIGKILL)
        if len(requests) > 2 and fault == "cramped":
            raise MemoryError
        self.halved_batches += prompts.count("halve")
        self.broken |= "break" in prompts and fault == "brittle"
        return [
            Reply("The runtime failed.", finish="error")
            if self.broken or (prompt == "large" and fault == "small")
            else Reply(prompt, (os.getpid(), *(images[r.image].size if r.image else ())))
            for prompt, r in zip(prompts, requests, strict=True)
        ]

    def stream(self, requests, images):
        for request in requests:
            yield request, self.answer([request], images)[0]


def load(identity):
    source = {"name": "frail", "revision": None, "licence": None, "files": {}}
    about = {"name": "frail", "artifact": "frail", "runtime": "script", "precision": "fp32"}
    info = LocalModelInfo(**about, identity=identity, versions={}, source=source)
    return worker.Started(info=info, seal="python"), Frail()


if __name__ == "__main__":
    if os.environ["FAULT"] == "stuck":
        signal.pause()
    worker._loaded = load
    child.serve(worker.Worker())
