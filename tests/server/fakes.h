// Stand-ins for the clock and the disks, for unit tests of the coordinator.
#ifndef BINFLEET_TESTS_SERVER_FAKES_H_
#define BINFLEET_TESTS_SERVER_FAKES_H_

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "core/clock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "server/coordinator/cluster/worker_table.h"
#include "server/coordinator/log/memory_log.h"
#include "server/coordinator/log/sql_log.h"
#include "server/store/folder_store.h"
#include "tests/disk/memory_disks.h"

namespace binfleet {

class FakeClock final : public Clock {
 public:
  MonotonicTime Now() const override { return absl::Milliseconds(milliseconds_.load()); }
  void Advance(absl::Duration step) { milliseconds_ += absl::ToInt64Milliseconds(step); }

 private:
  std::atomic<int64_t> milliseconds_ = 0;
};

// What outlasts a coordinator.
struct FakeHost {
  std::unique_ptr<CommitLog> OpenLog(bool durable) {
    if (!durable) return std::make_unique<MemoryLog>(*store);
    return SqlLog::Open(disks.directory(0), *store, {kLogLimit, &clock}).value();
  }

  // All but the marker.
  std::vector<std::string> ListObjects() const {
    std::vector<std::string> names = store->List("").value();
    std::erase_if(names, [](const std::string& name) { return name.ends_with("-fleet"); });
    return names;
  }

  static constexpr uint64_t kLogLimit = 64 << 20;

  FakeClock clock;
  MemoryDisks disks{std::vector<DiskState>(2)};  // The data directory and the store.
  const std::unique_ptr<ObjectStore> store = NewFolderStore(disks.NewDirectory(1));
};

// A worker that is never called.
inline WorkerPtr MakeWorker(WorkerId id, uint64_t budget) {
  WorkerHandle handle;
  handle.membership.set_worker(id);
  handle.profile.set_memory_budget(budget);
  return std::make_shared<const WorkerHandle>(std::move(handle));
}

// A serialized change of about this size, which is never coalesced with another.
inline Packet MakeChange(size_t bytes) {
  worker_pb::Change change;
  change.mutable_events()->mutable_weight()->mutable_array()->mutable_data()->resize(bytes);
  return Pack(change);
}

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

template <typename Predicate>
bool Eventually(const Predicate& holds) {
  const MonotonicTime deadline = MonotonicNow() + absl::Minutes(1);
  while (!holds() && MonotonicNow() < deadline) absl::SleepFor(absl::Milliseconds(1));
  return holds();
}

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SERVER_FAKES_H_
