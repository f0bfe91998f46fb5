# All that a build needs, from conda-forge and without root. See docs/tutorial.md.
# `./dev package` installs the parts Tools and Libraries.
name: binfleet
channels: [conda-forge, nodefaults]
dependencies:
  # Tools
  - ccache
  - cmake >=3.25
  - cxx-compiler
  - ninja
  - pkg-config
  - sysroot_linux-64 2.28.*  # What is built here then runs on EL 8 and later.
  # Libraries
  - cli11
  - gmock
  - hdf5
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
  - nlohmann_json
  - openssl >=3
  - prometheus-cpp
  - pugixml
  - spdlog
  - xxhash
  - zlib
  # Python
  - boost-histogram >=1.6
  - hist >=2.9
  - nanobind >=2.12
  - pip
  - python >=3.11
  - scikit-build-core
  # CUDA. Leave these out for a build with CPU workers only.
  - cuda-nvcc >=12
  - nccl
