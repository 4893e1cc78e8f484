"""Builds the counting CUDA stub, and reads its counters from inside a process that runs over it."""

import ctypes
import re
import subprocess
from pathlib import Path

SOURCE = Path(__file__).with_suffix(".c")
RUNTIME, DRIVER, CUDNN = "libcudart.so.13", "libcuda.so.1", "libcudnn.so.9"

_ASKED_BY_OVERREAD = {"cuInit", "cuDeviceGetUuid"}
_LAUNCH = re.compile("Launch|[gG]emm|geam|Matmul$|Forward$|BackendExecute|cudnnReduceTensor")


class Counts(ctypes.Structure):
    """Bytes, apart from `allocations`, `launches` and `waits`. `copied` is within the device."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in re.search(r"int64_t (capacity.*);", SOURCE.read_text())[1].split(", ")
    )

    def now(self):
        return {name: getattr(self, name) for name, _ in self._fields_}


def counts():
    return Counts.in_dll(ctypes.CDLL(RUNTIME), "counts")


def build(python, folder):
    """Write the libraries that the onnxruntime-gpu of this Python needs, for LD_LIBRARY_PATH."""
    [provider] = Path(python).parents[1].glob("lib/*/*/onnxruntime/capi/*_providers_cuda.so")
    needed = {RUNTIME: set(), DRIVER: set(_ASKED_BY_OVERREAD), "libcurand.so.10": set()}
    symbols = subprocess.check_output(["nm", "-D", "-u", provider], text=True)
    for name, library in re.findall(r" (_*cu\w+)(?:@(\S+))?$", symbols, re.MULTILINE):
        needed.setdefault(library or DRIVER, set()).add(name)
    # cuDNN is opened at first use, and its functions are looked up by name.
    names = re.findall(rb"cudnn[A-Z]\w+(?=\0)", provider.read_bytes())
    needed[CUDNN] = {name.decode() for name in names}
    folder.mkdir()
    for library, functions in needed.items():
        _compile(folder, library, functions)


def _compile(folder, library, functions):
    lines = ["extern long counts[];", f"#define LAUNCHES counts[{Counts.launches.offset // 8}]"]
    for name in sorted(functions):
        body = "LAUNCHES++;" if _LAUNCH.search(name) else ""
        lines.append(f"__attribute__((weak)) long {name}(void) {{ {body} return 0; }}")
    rest, versions = folder / f"{library}.c", folder / f"{library}.map"
    rest.write_text("\n".join(lines))
    versions.write_text(f"{library} {{ global: *; }};")
    part = library.removeprefix("lib").partition(".")[0].upper()
    command = ["cc", "-shared", "-fPIC", f"-D{part}", SOURCE, rest, "-o", folder / library]
    command.append(f"-Wl,-soname,{library},--version-script,{versions},-rpath,$ORIGIN")
    subprocess.run([*command, *([folder / RUNTIME] if library != RUNTIME else [])], check=True)
