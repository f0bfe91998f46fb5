#include "client/program_fingerprint.h"

#include <link.h>
#include <sys/stat.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "core/stable_hash.h"

namespace binfleet {
namespace {

int DescribeLoadedObject(dl_phdr_info* object, size_t /*size*/, void* description) {
  const char* path = *object->dlpi_name == '\0' ? "/proc/self/exe" : object->dlpi_name;
  if (struct stat file = {}; stat(path, &file) == 0) {
    absl::StrAppend(static_cast<std::string*>(description), file.st_size, " ", file.st_mtim.tv_sec,
                    " ", file.st_mtim.tv_nsec, "\n");
  }
  return 0;
}

}  // namespace

uint64_t ProgramFingerprint() {
  static const uint64_t kFingerprint = [] {
    std::string description;
    dl_iterate_phdr(DescribeLoadedObject, &description);
    return StableHash(description);
  }();
  return kFingerprint;
}

}  // namespace binfleet
