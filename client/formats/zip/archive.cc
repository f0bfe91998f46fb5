#include "client/formats/zip/archive.h"

#include "core/status.h"

namespace binfleet {
namespace {

absl::Status ZipError(zip_error_t* error) {
  return Invalid("damaged or unsupported zip: ", zip_error_strerror(error));
}

}  // namespace

absl::StatusOr<std::string> ZipMember::Read(size_t size) {
  std::string bytes(size, '\0');
  size_t filled = 0;
  while (filled < size) {
    const zip_int64_t count = zip_fread(file_.get(), &bytes[filled], size - filled);
    if (count < 0) return Annotate(ZipError(zip_file_get_error(file_.get())), name_);
    if (count == 0) break;
    filled += count;
  }
  bytes.resize(filled);
  return bytes;
}

absl::StatusOr<ZipArchive> ZipArchive::Open(const std::string& path) {
  int code = 0;
  if (zip_t* archive = zip_open(path.c_str(), ZIP_RDONLY, &code)) return ZipArchive(archive);
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  absl::Status status = ZipError(&error);
  zip_error_fini(&error);
  return status;
}

absl::StatusOr<std::vector<std::string>> ZipArchive::ListMembers() const {
  std::vector<std::string> names;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    const char* name = zip_get_name(archive_.get(), i, 0);
    if (name == nullptr) return ZipError(zip_get_error(archive_.get()));
    names.emplace_back(name);
  }
  return names;
}

absl::StatusOr<ZipMember> ZipArchive::OpenMember(const std::string& name) const {
  zip_file_t* file = zip_fopen(archive_.get(), name.c_str(), 0);
  if (file == nullptr) return Annotate(ZipError(zip_get_error(archive_.get())), name);
  return ZipMember(archive_, file, name);
}

}  // namespace binfleet
