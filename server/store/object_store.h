#ifndef BINFLEET_SERVER_STORE_OBJECT_STORE_H_
#define BINFLEET_SERVER_STORE_OBJECT_STORE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace binfleet {

struct ByteRange {
  uint64_t offset = 0;
  uint64_t count = UINT64_MAX;  // It ends with the object, if that is sooner.
};

// As much of a store as a worker needs. Objects are written once, and their names never come from
// a client. Thread-safe.
class ObjectAccess {
 public:
  virtual ~ObjectAccess() = default;

  // Joins the pieces. The object is durable once this succeeds; after an error, any part may exist.
  virtual absl::Status Put(const std::string& name, std::span<const std::string_view> pieces) = 0;
  // Overwrites `bytes`, whose memory it reuses. NOT_FOUND if there is no such object.
  virtual absl::Status GetRange(const std::string& name, ByteRange range, std::string& bytes) = 0;
  absl::Status Get(const std::string& name, std::string& bytes) {
    return GetRange(name, {}, bytes);
  }
  // The object, for messages.
  virtual std::string Describe(const std::string& name) const = 0;
};

// Where a fleet keeps its large tasks and its checkpoints.
class ObjectStore : public ObjectAccess {
 public:
  // Succeeds if there is no such object.
  virtual absl::Status Delete(const std::string& name) = 0;
  // After an error, any of them may be left.
  virtual absl::Status DeleteAll(std::span<const std::string> names) {
    absl::Status status;
    for (const std::string& name : names) status.Update(Delete(name));
    return status;
  }
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& prefix) = 0;
};

// The name of one object of a segment or a checkpoint.
inline std::string PartName(const std::string& name, uint32_t part) {
  return absl::StrCat(name, ".", part);
}

// For an object that the log says was written: if that is missing, it is DATA_LOSS.
inline absl::Status MissingIsLoss(absl::Status status, const ObjectAccess& store,
                                  const std::string& name) {
  if (!absl::IsNotFound(status)) return status;
  return absl::DataLossError(store.Describe(name) + " is missing");
}

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_OBJECT_STORE_H_
