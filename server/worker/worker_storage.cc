#include "server/worker/worker_storage.h"

#include "core/status.h"
#include "server/protocol/random_id.h"
#include "server/worker/checkpoint.h"

namespace binfleet {
namespace {

constexpr char kIdentityName[] = "identity";

stored_pb::Identity NewIdentity() {
  stored_pb::Identity identity;
  identity.set_identity(RandomId());
  return identity;
}

class UnsavedBook final : public BookStorage {
 public:
  LogPosition position() const override { return {}; }
  absl::StatusOr<HistogramShards> Load(Backend& /*backend*/) override { return HistogramShards(); }
  absl::Status Save(LogPosition /*position*/, HistogramShards& /*shards*/,
                    Fetch /*fetch*/) override {
    return absl::FailedPreconditionError("this worker has no data directory");
  }
  absl::Status Remove() override { return absl::OkStatus(); }
};

class MemoryStorage final : public WorkerStorage {
 public:
  bool durable() const override { return false; }
  absl::StatusOr<stored_pb::Identity> OpenIdentity() override { return NewIdentity(); }
  absl::Status SaveIdentity(const stored_pb::Identity& /*identity*/) override {
    return absl::OkStatus();
  }
  absl::StatusOr<std::set<BookNumber>> ListBooks() const override { return std::set<BookNumber>(); }
  std::unique_ptr<BookStorage> OpenBook(BookNumber /*book*/) override {
    return std::make_unique<UnsavedBook>();
  }
  absl::Status RemoveOrphans() override { return absl::OkStatus(); }
};

class DirectoryStorage final : public WorkerStorage {
 public:
  explicit DirectoryStorage(Directory& directory) : directory_(directory) {}

  bool durable() const override { return true; }

  absl::StatusOr<stored_pb::Identity> OpenIdentity() override {
    stored_pb::Identity identity = NewIdentity();
    const absl::Status status = ReadFile(directory_, kIdentityName, kIdentityName, identity);
    if (status.ok()) return identity;
    if (!absl::IsNotFound(status)) return status;
    BF_ASSIGN_OR_RETURN(const std::set<BookNumber> books, ListBooks());
    if (!books.empty()) {
      return absl::DataLossError(directory_.PathOf(kIdentityName) + " is missing");
    }
    BF_RETURN_IF_ERROR(SaveIdentity(identity));
    return identity;
  }

  // A spare file reserves the disk space that this needs, so that a worker whose disk is full can
  // still join, be read and be drained.
  absl::Status SaveIdentity(const stored_pb::Identity& identity) override {
    constexpr char kSpareName[] = "spare";
    constexpr uint64_t kSpareBytes = 64 << 10;
    BF_RETURN_IF_ERROR(directory_.Remove(kSpareName));
    BF_RETURN_IF_ERROR(ReplaceFile(directory_, kIdentityName, kIdentityName, identity));
    const auto spare = directory_.Open(kSpareName, Directory::Mode::kCreate);
    if (spare.ok()) (*spare)->Allocate(0, kSpareBytes).IgnoreError();
    return absl::OkStatus();
  }

  absl::StatusOr<std::set<BookNumber>> ListBooks() const override {
    return Checkpoint::List(directory_);
  }
  std::unique_ptr<BookStorage> OpenBook(BookNumber book) override {
    return std::make_unique<Checkpoint>(directory_, book);
  }
  absl::Status RemoveOrphans() override { return Checkpoint::RemoveOrphans(directory_); }

 private:
  Directory& directory_;
};

}  // namespace

std::unique_ptr<WorkerStorage> NewMemoryStorage() { return std::make_unique<MemoryStorage>(); }

std::unique_ptr<WorkerStorage> NewDirectoryStorage(Directory& directory) {
  return std::make_unique<DirectoryStorage>(directory);
}

}  // namespace binfleet
