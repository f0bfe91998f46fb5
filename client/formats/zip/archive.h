// libzip's C API, with RAII and absl::Status.
#ifndef BINFLEET_CLIENT_FORMATS_ZIP_ARCHIVE_H_
#define BINFLEET_CLIENT_FORMATS_ZIP_ARCHIVE_H_

#include <zip.h>

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace binfleet {

// One file of an archive, which it keeps open.
class ZipMember {
 public:
  ZipMember(std::shared_ptr<zip_t> archive, zip_file_t* file, std::string name)
      : archive_(std::move(archive)), file_(file, zip_fclose), name_(std::move(name)) {}

  const std::string& name() const { return name_; }

  // Returns fewer than `size` bytes only at the end, where the CRC is checked.
  absl::StatusOr<std::string> Read(size_t size);

 private:
  std::shared_ptr<zip_t> archive_;
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
  std::string name_;
};

// Copies share the open file. One thread at a time may use them and their members.
class ZipArchive {
 public:
  static absl::StatusOr<ZipArchive> Open(const std::string& path);

  absl::StatusOr<std::vector<std::string>> ListMembers() const;
  absl::StatusOr<ZipMember> OpenMember(const std::string& name) const;

 private:
  explicit ZipArchive(zip_t* archive) : archive_(archive, zip_discard) {}

  std::shared_ptr<zip_t> archive_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_ZIP_ARCHIVE_H_
