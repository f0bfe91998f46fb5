// Runs a target under libFuzzer. If the last argument is a folder, the seeds are put there first.
#include <cstdint>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tests/fuzz/fuzzer.h"

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::filesystem::path corpus = (*argv)[*argc - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int count = 0;
  for (const std::string& seed : binfleet::Seeds()) {
    std::ofstream(corpus / absl::StrCat("seed-", count++), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  binfleet::Fuzz({reinterpret_cast<const char*>(data), size}).IgnoreError();
  return 0;
}
