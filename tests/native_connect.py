"""Connects as a native library would, past Python's own hook."""

import ctypes
import socket
import struct
import sys


def reaches(port, host="127.0.0.1"):
    libc = ctypes.CDLL(None)
    address = struct.pack("=H", socket.AF_INET) + struct.pack(
        "!H4s8x", port, socket.inet_aton(host)
    )
    made = libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0)
    connected = libc.connect(made, address, len(address)) == 0
    libc.close(made)
    return connected


if __name__ == "__main__":  # as a relay: it is sent addresses, and says which it reached
    with socket.socket(fileno=int(sys.argv[1])) as channel, channel.makefile("rw") as lines:
        for line in lines:
            host, port = line.split()
            print(reaches(int(port), host), file=lines, flush=True)
