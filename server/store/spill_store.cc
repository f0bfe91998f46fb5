#include "server/store/spill_store.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "core/status.h"

namespace binfleet {
namespace {

class SpillStore final : public ObjectStore {
 public:
  explicit SpillStore(SpillFile& file) : file_(file) {}

  absl::Status Put(const std::string& name, std::span<const std::string_view> pieces) override {
    std::string bytes;
    for (const std::string_view piece : pieces) bytes += piece;
    auto object = std::make_shared<SpillQueue>(file_);
    BF_RETURN_IF_ERROR(object->Push(bytes));
    const absl::MutexLock lock(&mutex_);
    objects_[name] = std::move(object);
    return absl::OkStatus();
  }

  absl::Status GetRange(const std::string& name, ByteRange range, std::string& bytes) override {
    absl::ReleasableMutexLock lock(&mutex_);
    const auto found = objects_.find(name);
    if (found == objects_.end()) return absl::NotFoundError(name + " has not been spilled");
    const std::shared_ptr<const SpillQueue> object = found->second;
    lock.Release();
    BF_ASSIGN_OR_RETURN(bytes, object->Front());
    bytes.erase(0, range.offset);
    bytes.resize(std::min<uint64_t>(bytes.size(), range.count));
    return absl::OkStatus();
  }

  absl::Status Delete(const std::string& name) override {
    const absl::MutexLock lock(&mutex_);
    objects_.erase(name);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& prefix) override {
    const absl::MutexLock lock(&mutex_);
    std::vector<std::string> names;
    for (const auto& [name, object] : objects_) {
      if (name.starts_with(prefix)) names.push_back(name);
    }
    return names;
  }

  std::string Describe(const std::string& name) const override { return "the spilled " + name; }

 private:
  SpillFile& file_;
  absl::Mutex mutex_;
  std::map<std::string, std::shared_ptr<const SpillQueue>> objects_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<ObjectStore> NewSpillStore(SpillFile& file) {
  return std::make_unique<SpillStore>(file);
}

}  // namespace binfleet
