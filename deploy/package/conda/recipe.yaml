# The Python package and both programs, on conda-forge's libraries. From the repository's root:
#   rattler-build build -r deploy/package/conda --output-dir build/conda
context:
  version: 0.2.0
  cuda: ${{ cuda_compiler_version != "None" }}

package:
  name: binfleet
  version: ${{ version }}

source:
  path: ../../..

build:
  string: ${{ "cuda" if cuda else "cpu" }}_py${{ python | version_to_buildstring }}_h${{ hash }}_${{ build_number }}
  # The CUDA build runs CPU workers too, and is often installed on a login node with no GPU.
  variant:
    down_prioritize_variant: ${{ 0 if cuda else 1 }}
  script:
    env:
      BINFLEET_CUDA: ${{ "ON" if cuda else "OFF" }}
      BINFLEET_PACKAGE_GPUS: ${{ env.get("BINFLEET_PACKAGE_GPUS", default="") }}
      CMAKE_BUILD_PARALLEL_LEVEL: ${{ env.get("CMAKE_BUILD_PARALLEL_LEVEL", default="") }}
    content:
      # The compiler's own list has twice as many architectures as it takes to cover every GPU.
      - export CUDAARCHS=$BINFLEET_PACKAGE_GPUS
      - export CMAKE_GENERATOR=Ninja
      - $PYTHON -m pip install -v --no-deps --no-build-isolation -C cmake.define.BINFLEET_CUDA=$BINFLEET_CUDA .

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake >=3.25
    - ninja
    - pkg-config
    - if: cuda
      then: ${{ compiler("cuda") }}
  host:
    - cli11
    - fmt
    - hdf5 * nompi_*
    - libabseil
    - libcurl
    - libdeflate
    - libgrpc
    - libhwy
    - libmicrohttpd
    - libpq
    - libprotobuf
    - libsqlite
    - libzip
    - nanobind >=2.12
    - nlohmann_json
    - openssl >=3
    - pip
    - prometheus-cpp
    - pugixml
    - python
    - scikit-build-core >=1.0
    - spdlog >=1.15  # Or the solver would take an old one, to go with the newest fmt.
    - xxhash
    - zlib
    - if: cuda
      then:
        - cuda-version ${{ cuda_compiler_version }}.*
        - nccl
  run:
    - boost-histogram >=1.6
    - hist >=2.9
    - numpy >=1.26
    - python
    - uhi >=1.0
  ignore_run_exports:
    # The CUDA runtime is linked in, and NCCL is loaded only if it is there.
    by_name: [cuda-version, nccl]

tests:
  - python:
      imports: [binfleet]
  - script:
      - test "$(binfleet --version)" = "binfleet ${{ version }}"
      - binfleet demo

about:
  summary: Histograms in a fleet of GPU workers, filled as hist's are
  license: BSD-3-Clause
  license_file: LICENSE
