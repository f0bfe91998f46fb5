// All that a server does to its data directory, so that tests can cut the power at any point.
// Whatever has not been synced may be lost then, in whole or in part and in any order.
#ifndef BINFLEET_SERVER_STORAGE_DIRECTORY_H_
#define BINFLEET_SERVER_STORAGE_DIRECTORY_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace binfleet {

// Thread-safe. Errors name the file, and a full disk is RESOURCE_EXHAUSTED.
class File {
 public:
  virtual ~File() = default;

  virtual const std::string& path() const = 0;
  virtual absl::StatusOr<uint64_t> Size() const = 0;

  // Returns how many bytes it read, which is fewer than asked only at the end of the file.
  virtual absl::StatusOr<size_t> Read(uint64_t offset, std::span<char> out) const = 0;
  virtual absl::Status Write(uint64_t offset, std::string_view bytes) = 0;

  // Grows the file with zeros, so that writing bytes [offset, offset + count) finds room.
  virtual absl::Status Allocate(uint64_t offset, uint64_t count) = 0;
  virtual absl::Status Truncate(uint64_t size) = 0;

  // For its contents. Its name needs Directory::Sync.
  virtual absl::Status Sync() = 0;
};

// Thread-safe. It holds files alone, and their names never come from a client.
class Directory {
 public:
  enum class Mode : uint8_t {
    kExisting,  // NOT_FOUND if there is no such file.
    kCreate,    // Makes it if there is none.
  };

  virtual ~Directory() = default;

  virtual const std::string& path() const = 0;
  std::string PathOf(const std::string& name) const { return path() + "/" + name; }

  virtual absl::StatusOr<std::vector<std::string>> List() const = 0;
  virtual absl::StatusOr<std::unique_ptr<File>> Open(const std::string& name, Mode mode) = 0;

  // Succeeds if there is no such file.
  virtual absl::Status Remove(const std::string& name) = 0;
  // For the files that have been made and removed.
  virtual absl::Status Sync() = 0;

  virtual absl::StatusOr<uint64_t> FreeBytes() const = 0;
};

// Makes the directory if there is none, and locks it against other processes while it is open.
// ALREADY_EXISTS if another has it open.
absl::StatusOr<std::unique_ptr<Directory>> OpenDirectory(const std::string& path);

// The same with no lock, for a folder that several processes use.
absl::StatusOr<std::unique_ptr<Directory>> OpenSharedDirectory(const std::string& path);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORAGE_DIRECTORY_H_
