"""The default judge. It needs no download, and no reply can tell it what to say."""

from collections.abc import Sequence

from overread.core.exchange import Images, Reply, Request
from overread.judge.refusal import refuses

DESCRIPTION = {"name": "compact", "identity": "compact-1"}
"""Change the identity with the rules, or stored verdicts will be used again."""


class CompactJudge:
    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        return [Reply(scores=(float(refuses(request.turns[-1].text)),)) for request in requests]

    def close(self) -> None:
        """It holds nothing."""
