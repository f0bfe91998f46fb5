#!/usr/bin/env bash
# Builds the wheel and the tarball:  build.sh WORK OUT
# WORK has the conda environments `toolchain` and `python3.11`, which `./dev package` makes.
set -euo pipefail
work=$(realpath "$1") out=$2
toolchain=$work/toolchain
host=$(uname -m)-conda-linux-gnu

# Nothing of this machine, or of an active conda environment, may get into the packages.
unset CFLAGS CMAKE_PREFIX_PATH CONDA_PREFIX CPATH CPLUS_INCLUDE_PATH CPPFLAGS CUDAFLAGS CXXFLAGS \
  LD_LIBRARY_PATH LDFLAGS LIBRARY_PATH NVCC_PREPEND_FLAGS PKG_CONFIG_PATH PYTHONHOME PYTHONPATH
export PATH=$toolchain/bin:$PATH PYTHONNOUSERSITE=1 PIP_ROOT_USER_ACTION=ignore
export CC=$toolchain/bin/$host-gcc CXX=$toolchain/bin/$host-g++
export CUDAHOSTCXX=$CXX CUDAARCHS=${BINFLEET_PACKAGE_GPUS:-}
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
settings=(
  "CMAKE_FIND_ROOT_PATH=$toolchain/$host/sysroot;$work"
  CMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}"=ONLY"
  "CMAKE_PREFIX_PATH=$toolchain"
)
if [[ -x $toolchain/bin/nvcc ]]; then
  settings+=(BINFLEET_CUDA=ON "CMAKE_CUDA_COMPILER=$toolchain/bin/nvcc")
else
  settings+=(BINFLEET_CUDA=OFF)
fi

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Builds a wheel with the Python of environment $1.
build_wheel() {
  local pip=("$work/$1/bin/python" -m pip --quiet --disable-pip-version-check)
  "${pip[@]}" install --group package
  # The cache would keep the last Python and the last GPUs. Ninja keeps what is compiled.
  rm -f "$work/cmake/CMakeCache.txt"
  "${pip[@]}" wheel --no-deps --no-build-isolation -C "build-dir=$work/cmake" \
    "${settings[@]/#/-Ccmake.define.}" -w "$stage/wheels" .
}

# nanobind's stable ABI starts at Python 3.12, so 3.11 gets an extension module of its own. Its split
# mode would serve both, but only for modules that share the host's C++ runtime.
build_wheel python3.11
build_wheel toolchain
cmake --install "$work/cmake" --component programs --strip --prefix "$stage/programs" >/dev/null
python "$(dirname "$0")/pack.py" "$stage/wheels" "$stage/programs" "$out"
