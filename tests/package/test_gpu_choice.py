"""The GPUs that cmake/gpus.cmake chooses, given stand-ins for nvcc and nvidia-smi."""

import shutil
import subprocess
from pathlib import Path

import pytest

GPUS = Path(__file__).parents[2] / "cmake" / "gpus.cmake"
CUDA_12_0 = "sm_50 sm_70 sm_75 sm_80 sm_86 sm_89 sm_90"
CUDA_13_0 = "sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_110 sm_103 sm_120 sm_121"


@pytest.mark.parametrize(
    ("for_all", "known", "present", "expected"),
    [
        (True, CUDA_13_0, "7.5", "75-real;80-real;90-real;100-real;120-real;120-virtual"),
        (True, CUDA_12_0, None, "75-real;80-real;90-real;90-virtual"),
        (False, CUDA_13_0, None, "90-real;75-virtual"),
        (False, CUDA_13_0, "8.9 12.0 8.9", "89-real;120-real;75-virtual"),
        (False, CUDA_12_0, "12.0", "75-virtual"),
        (False, CUDA_12_0, "7.0", "75-virtual"),
    ],
)
def test_the_default_architectures(tmp_path, for_all, known, present, expected):
    for name, lines in ("nvcc", known), ("nvidia-smi", present):
        if lines:
            (tmp_path / name).write_text(f"#!/bin/sh\nprintf '%s\\n' {lines}\n")
            (tmp_path / name).chmod(0o755)
    script = tmp_path / "print.cmake"
    script.write_text(f"""
cmake_minimum_required(VERSION 3.25)
set(BINFLEET_ALL_GPUS {for_all})
set(CMAKE_CUDA_COMPILER nvcc)
include("{GPUS}")
message(STATUS "${{CMAKE_CUDA_ARCHITECTURES}}")
""")
    command = [shutil.which("cmake"), "-P", script]
    output = subprocess.check_output(command, env={"PATH": str(tmp_path)}, text=True)
    assert output == f"-- {expected}\n"
