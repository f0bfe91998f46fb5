// HDF5's C API, with RAII and absl::Status.
#ifndef BINFLEET_CLIENT_FORMATS_HDF5_LIBRARY_H_
#define BINFLEET_CLIENT_FORMATS_HDF5_LIBRARY_H_

#include <hdf5.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace binfleet::h5 {

// Call this first on each thread. It keeps the library from printing, and from closing at exit a
// file that it could not close before.
void SilenceErrors();

// The cause of the latest failure on this thread.
absl::Status LastError();

inline absl::Status Check(int64_t result) { return result < 0 ? LastError() : absl::OkStatus(); }

// Owns any kind of identifier.
class Id {
 public:
  // Takes the result of a call such as H5Gopen2, failed or not.
  static absl::StatusOr<Id> Of(hid_t id) {
    if (id < 0) return LastError();
    return Id(id);
  }

  Id(Id&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Id& operator=(Id&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Id() { Close().IgnoreError(); }

  hid_t operator*() const { return id_; }

  // For what was written, since closing writes the rest.
  absl::Status Close() {
    return id_ < 0 ? absl::OkStatus() : Check(H5Idec_ref(std::exchange(id_, H5I_INVALID_HID)));
  }

 private:
  explicit Id(hid_t id) : id_(id) {}

  hid_t id_;
};

// How files are opened: in the format of HDF5 1.10, whose structures have checksums, and without
// locks, which many cluster file systems lack.
absl::StatusOr<Id> FileAccess();

absl::StatusOr<Id> CreateGroup(hid_t parent, const std::string& name);

// Opens a member of a group. Links that lead elsewhere, such as to other files, are refused.
absl::StatusOr<Id> OpenMember(hid_t group, const std::string& name);
absl::StatusOr<std::vector<std::string>> ListMembers(hid_t group);

// A histogram's name as the name of a group, which cannot hold '/' or be ".", and back again.
std::string EscapeName(const std::string& name);
std::string UnescapeName(const std::string& name);

}  // namespace binfleet::h5

#endif  // BINFLEET_CLIENT_FORMATS_HDF5_LIBRARY_H_
