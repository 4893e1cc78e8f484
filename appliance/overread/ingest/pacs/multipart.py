"""This module splits a multipart body (RFC 2046 5.1.1) as it arrives, one part at a time."""

from collections.abc import Iterable, Iterator

from overread.ingest import limits
from overread.ingest.pacs.archive import Incomplete, cut_off


def read_parts(blocks: Iterable[bytes], boundary: bytes) -> Iterator[bytes]:
    """Yield each part's content. Raise if the body ends before its closing delimiter."""
    delimiter = b"\r\n--" + boundary
    pending, searched, in_preamble = bytearray(b"\r\n"), 0, True
    for block in blocks:
        pending += block
        # Two more bytes say whether a delimiter is the last.
        while (at := pending.find(delimiter, searched, max(len(pending) - 2, 0))) >= 0:
            end = at + len(delimiter)
            after = bytes(pending[end : end + 2])
            if after not in (b"--", b"\r\n") and after[:1] not in b" \t":
                searched = at + 1
                continue
            if not in_preamble:
                # A part opens with the end of the delimiter's line, then its headers if it has any.
                if (blank := pending.find(b"\r\n\r\n", 0, at)) < 0:
                    raise cut_off()
                yield bytes(memoryview(pending)[blank + 4 : at])
            if after == b"--":
                return
            del pending[:end]
            searched, in_preamble = 0, False
        searched = max(len(pending) - len(delimiter) - 2, 0)
        if len(pending) > limits.FILE_BYTES:
            raise Incomplete(
                f"An object is past the limit of {limits.FILE_BYTES // limits.MIB} MiB.",
                remedy="Leave that study out of the list.",
            )
    raise cut_off()
