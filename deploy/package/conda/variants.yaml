# Each combination is one package. `--variant KEY=VALUE` picks another value.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
c_compiler_version: ["15"]
cxx_compiler_version: ["15"]
cuda_compiler: [cuda-nvcc]
cuda_compiler_version: ["13.0"]  # Or None, for CPU workers only.
python: ["3.12"]
