"""Asking for a GPU and getting the CPU is an error."""

import subprocess
import sys
from pathlib import Path

import pytest

import gpu_log
from overread.core.errors import ModelError
from overread_models.loading import from_weights
from overread_models.weights import Weights

ROOT = Path(__file__).parents[3]


@pytest.mark.slow
def test_the_real_gpu_build_exits_2_unless_told_to_use_the_cpu(
    gpu_python, overread, chest, tiny, no_gpu
):
    audit = ("audit", "--model", "tiny", "--cohort", "chest", "--limit", 1)
    for asking in ((), ("--device", "cuda")):
        assert "NVIDIA GPU" in overread(*audit, *asking, python=gpu_python, code=2).stderr
    model = overread.json(*audit, "--device", "cpu", python=gpu_python)["model"]
    assert (model["runtime"], "onnxruntime-gpu" in model["versions"]) == ("onnx-cpu", True)


def test_a_provider_that_does_not_start_is_an_error(gpu_python, tiny, no_gpu):
    """With a driver but no cuDNN, say, the library itself would carry on with the CPU."""
    program = (
        "import sys, pathlib; from overread_models.backends.ort import OrtGraph;"
        "OrtGraph(pathlib.Path(sys.argv[1]), 'cuda')"
    )
    done = subprocess.run(
        [gpu_python, "-c", program, tiny / "head.onnx"], capture_output=True, text=True
    )
    assert "MissingLibrary: ONNX Runtime cannot load the NVIDIA driver" in done.stderr
    assert done.stdout == ""


def test_torch_does_not_fall_back(tiny_weights, no_gpu):
    with pytest.raises(ModelError, match="NVIDIA GPU"):
        from_weights(Weights(tiny_weights), device="cuda")


@pytest.mark.slow
def test_gpu_check_runs_without_the_appliances_packages(tmp_path):
    absent = ["cryptography", "pydicom", "sqlcipher3", "sqlite_utils", "textual", "onnxscript"]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); import gpu_check;"
        "sys.exit(gpu_check.main())"
    )
    command = [sys.executable, "-c", program, "--device", "cpu", "--tiny", "--images", "1"]
    command += ["--drafts", "2", "--tokens", "8", "--general", "qwen3_5"]
    command += ["--out", tmp_path / "sent.txt"]
    printed = subprocess.check_output(command, cwd=ROOT / "tools", text=True)
    sent = (tmp_path / "sent.txt").read_text()
    assert printed.startswith(sent)
    assert (sent.count("fp32  pass"), sent.count("2 drafts together: right")) == (8, 7)
    for part in ("format 1", "onnx: NOT CHECKED", "times as fast", "10 of 10 checks passed"):
        assert part in sent


def test_a_gpu_check_that_crashes_fails_and_says_where(tmp_path):
    with gpu_log.written_to(tmp_path / "sent.txt"):
        assert not gpu_log.attempt("Speed", lambda: 1 / 0)
    last = (tmp_path / "sent.txt").read_text().splitlines()[-1]
    assert last.startswith("Speed  FAIL: ZeroDivisionError: division by zero (gpu_log.py:")
