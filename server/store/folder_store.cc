#include "server/store/folder_store.h"

#include <algorithm>
#include <utility>

#include "core/status.h"

namespace binfleet {
namespace {

// Smaller pieces are joined, so that each does not cost a system call.
constexpr size_t kJoinBytes = 64 << 10;

absl::Status WritePieces(File& file, std::span<const std::string_view> pieces) {
  uint64_t offset = 0;
  const auto write = [&](std::string_view bytes) {
    if (bytes.empty()) return absl::OkStatus();
    return file.Write(std::exchange(offset, offset + bytes.size()), bytes);
  };
  std::string joined;
  for (const std::string_view piece : pieces) {
    const bool large = piece.size() >= kJoinBytes;
    if (large || joined.size() >= kJoinBytes) BF_RETURN_IF_ERROR(write(std::exchange(joined, {})));
    if (large) {
      BF_RETURN_IF_ERROR(write(piece));
    } else {
      joined += piece;
    }
  }
  return write(joined);
}

class FolderStore final : public ObjectStore {
 public:
  FolderStore(std::unique_ptr<Directory> folder, StoreErrors* errors)
      : folder_(std::move(folder)), errors_(errors) {}

  absl::Status Put(const std::string& name, std::span<const std::string_view> pieces) override {
    return Record(Write(name, pieces));
  }

  absl::Status GetRange(const std::string& name, ByteRange range, std::string& bytes) override {
    const absl::Status status = Read(name, range, bytes);
    return absl::IsNotFound(status) ? status : Record(status);
  }

  absl::Status Delete(const std::string& name) override { return Record(folder_->Remove(name)); }

  absl::StatusOr<std::vector<std::string>> List(const std::string& prefix) override {
    absl::StatusOr<std::vector<std::string>> names = folder_->List();
    BF_RETURN_IF_ERROR(Record(names.status()));
    std::erase_if(*names, [&](const std::string& name) { return !name.starts_with(prefix); });
    return names;
  }

  std::string Describe(const std::string& name) const override {
    return name.empty() ? folder_->path() : folder_->PathOf(name);
  }

 private:
  absl::Status Write(const std::string& name, std::span<const std::string_view> pieces) {
    BF_ASSIGN_OR_RETURN(const auto file, folder_->Open(name, Directory::Mode::kCreate));
    BF_RETURN_IF_ERROR(WritePieces(*file, pieces));
    BF_RETURN_IF_ERROR(file->Sync());
    return folder_->Sync();
  }

  absl::Status Read(const std::string& name, ByteRange range, std::string& bytes) {
    BF_ASSIGN_OR_RETURN(const auto file, folder_->Open(name, Directory::Mode::kExisting));
    BF_ASSIGN_OR_RETURN(const uint64_t size, file->Size());
    bytes.resize(std::min(range.count, size - std::min(size, range.offset)));
    BF_ASSIGN_OR_RETURN(const size_t count, file->Read(range.offset, bytes));
    bytes.resize(count);
    return absl::OkStatus();
  }

  absl::Status Record(absl::Status status) const {
    if (!status.ok() && errors_ != nullptr) errors_->Record(status);
    return status;
  }

  const std::unique_ptr<Directory> folder_;
  StoreErrors* const errors_;
};

}  // namespace

std::unique_ptr<ObjectStore> NewFolderStore(std::unique_ptr<Directory> folder,
                                            StoreErrors* errors) {
  return std::make_unique<FolderStore>(std::move(folder), errors);
}

}  // namespace binfleet
