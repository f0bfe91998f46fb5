// The coordinator's membership, shards and log, with fake workers. The test runs all loops itself.
#ifndef BINFLEET_TESTS_SERVER_FAKE_FLEET_H_
#define BINFLEET_TESTS_SERVER_FAKE_FLEET_H_

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "proto/spec_codec.h"
#include "server/coordinator/admin/membership_manager.h"
#include "server/protocol/heartbeat.h"
#include "tests/server/fakes.h"
#include "tests/status_matchers.h"

namespace binfleet {

// A shard's cells are the positions of its changes, as text, so a lost or doubled one shows.
struct FakeWorker {
  struct Shard {
    ShardKey key;
    LogPosition applied;
    std::string cells;
  };

  WorkerId id() const { return request.served().worker(); }

  std::optional<std::string> CellsOf(ShardKey key) const {
    for (const auto& [home, shard] : shards) {
      if (shard.key == key) return shard.cells;
    }
    return std::nullopt;
  }

  worker_pb::RegisterRequest request;
  std::map<HomeId, Shard> shards;
  bool reachable = true;
  bool silent = false;
  bool fails_changes = false;
  int loads = 0;
  std::function<absl::Status(ShardKey, HomeId)> during_save;
};

class FakeWorkerClient : public WorkerClient {
 public:
  FakeWorkerClient(FakeWorker& worker, ObjectStore& store) : worker_(worker), store_(store) {}

  absl::StatusOr<worker_pb::ApplyResponse> Apply(std::span<const ApplyMessage> messages,
                                                 const CancelCheck& /*check*/) override {
    if (!worker_.reachable) return absl::UnavailableError("no route");
    worker_pb::ApplyResponse response;
    for (const ApplyMessage& pieces : messages) {
      std::string bytes;
      for (const Packet& piece : pieces) bytes += *piece;
      worker_pb::ApplyRequest request;
      EXPECT_TRUE(request.ParseFromString(bytes));
      for (const worker_pb::Change& change : request.changes()) {
        if (change.has_create()) worker_.shards[change.home()] = {ShardKey::Of(change.create())};
        if (change.has_drop()) worker_.shards.erase(change.home());
        if (!change.has_events() || !worker_.shards.contains(change.home())) continue;
        if (worker_.fails_changes) (*response.mutable_failures())[change.home()] = "a bad kernel";
        worker_.shards[change.home()].applied = LogPosition::Of(change);
        absl::StrAppend(&worker_.shards[change.home()].cells, change.position(), " ");
      }
    }
    return response;
  }

  absl::StatusOr<worker_pb::Checkpoint> Save(const worker_pb::SaveRequest& request,
                                             const CancelCheck& /*check*/) override {
    if (!worker_.reachable) return absl::UnavailableError("no route");
    const FakeWorker::Shard& shard = worker_.shards.at(request.home());
    BF_RETURN_IF_ERROR(
        store_.Put(PartName(request.name(), 0), std::array<std::string_view, 1>{shard.cells}));
    if (const auto during = std::exchange(worker_.during_save, nullptr)) {
      BF_RETURN_IF_ERROR(during(shard.key, request.home()));
    }
    worker_pb::Checkpoint written;
    written.set_name(request.name());
    written.set_parts(1);
    *written.mutable_place() = shard.applied.ToProto();
    return written;
  }

  absl::Status Load(const worker_pb::LoadRequest& request, const CancelCheck& /*check*/) override {
    if (!worker_.reachable) return absl::UnavailableError("no route");
    ++worker_.loads;
    FakeWorker::Shard& shard = worker_.shards.at(request.home());
    shard.applied = LogPosition::Of(request.checkpoints(0).place());
    return store_.Get(PartName(request.checkpoints(0).name(), 0), shard.cells);
  }

  std::unique_ptr<PieceStream> Collect(const worker_pb::CollectRequest& /*request*/,
                                       const CancelCheck& /*check*/) override {
    return nullptr;
  }
  absl::StatusOr<worker_pb::Checkpoint> Import(const worker_pb::ImportRequest& /*request*/,
                                               const CancelCheck& /*check*/) override {
    return absl::NotFoundError("it has no data directory");
  }
  absl::StatusOr<worker_pb::CommunicatorId> NewCommunicator(
      const worker_pb::Membership& /*membership*/, const CancelCheck& /*check*/) override {
    return absl::UnimplementedError("no GPU");
  }
  absl::Status JoinCommunicator(const worker_pb::JoinRequest& /*request*/,
                                const CancelCheck& /*check*/) override {
    return absl::UnimplementedError("no GPU");
  }

 private:
  FakeWorker& worker_;
  ObjectStore& store_;
};

class FakeFleetTest : public testing::Test {
 protected:
  static constexpr absl::Duration kWorkerTimeout = absl::Seconds(20);
  static constexpr absl::Duration kCheckpointInterval = absl::Minutes(1);
  static constexpr uint64_t kMaxStalledBytes = 1 << 20;
  static constexpr uint64_t kUnit = 1 << 20;  // Of budgets and shards.

  struct Parts {
    std::unique_ptr<CommitLog> log;
    const Clock& clock;
    MembershipManager::Options options;
    WorkerTable workers{clock};
    Sequencer sequencer{*log, kMaxStalledBytes};
    ShardTable shards{{FakeHost::kLogLimit, kCheckpointInterval, 16 << 20}, workers, sequencer};
    BookCatalog catalog{shards};
    MembershipManager manager{options, shards, catalog};
  };

  // Also for a restart.
  void Start(bool durable = true) {
    parts_.reset();
    const auto connect = [this](const std::string& address) {
      return std::make_unique<FakeWorkerClient>(workers_.at(address), *host_.store);
    };
    const auto start_loop = [this](LoopWork work) {
      auto loop = std::make_unique<HeldLoop>();
      loops_.emplace_back(loop->work = std::make_shared<LoopWork>(std::move(work)));
      return loop;
    };
    // NOLINTNEXTLINE(modernize-make-unique): it cannot initialise an aggregate in clang 14.
    parts_.reset(
        new Parts{host_.OpenLog(durable), host_.clock, {kWorkerTimeout, connect, start_loop}});
    ASSERT_OK(parts_->catalog.Recover());
  }

  FakeWorker& AddWorker(uint64_t units = 10) {
    const std::string address = absl::StrCat("worker.invalid:", workers_.size() + 1);
    FakeWorker& worker = workers_[address];
    worker.request.set_protocol(kWorkerProtocol);
    worker.request.mutable_profile()->set_address(address);
    worker.request.mutable_profile()->set_process(workers_.size());
    worker.request.mutable_profile()->set_memory_budget(units * kUnit);
    EXPECT_OK(Register(worker));
    return worker;
  }

  absl::Status Register(FakeWorker& worker) {
    worker.request.set_incarnation(++incarnation_);
    worker.request.clear_shards();
    for (const auto& [home, shard] : worker.shards) {
      worker_pb::RegisterRequest::Shard& kept = *worker.request.add_shards();
      *kept.mutable_key() = shard.key.ToProto();
      *kept.mutable_applied() = shard.applied.ToProto();
    }
    BF_ASSIGN_OR_RETURN(const worker_pb::Welcome welcome, manager().Register(worker.request));
    *worker.request.mutable_served() = welcome.membership();
    int next = 0;
    for (const auto& [old, shard] : std::exchange(worker.shards, {})) {
      if (next < welcome.homes_size() && welcome.homes(next) != 0) {
        worker.shards[welcome.homes(next)] = shard;
      }
      ++next;
    }
    return absl::OkStatus();
  }

  // The first shard of a new book, with one change.
  ShardKey AddBook(const std::string& name, const FakeWorker& worker, uint64_t units = 1) {
    v1::CreateBookRequest booking;
    booking.set_name(name);
    *booking.add_histograms() = ToProto(Booking{"h", {{Axis::Regular("x", 1, 0, 1)}}});
    return AddShard(parts_->catalog.Create(booking).value()->number(), worker, units);
  }

  ShardKey AddShard(BookNumber book, const FakeWorker& worker, uint64_t units) {
    const ShardKey shard = {book, shards().OpenShard(book, worker.id())};
    EXPECT_OK(Commit(shard, units));
    return shard;
  }

  absl::Status Commit(ShardKey shard, uint64_t new_units = 0, size_t bytes = 10) {
    ShardTable::Charges charges = {{{shard.id, 0, {new_units * kUnit, new_units * kUnit}}}};
    BF_RETURN_IF_ERROR(shards().Charge(shard.book, charges));
    stored_pb::Entry entry;
    entry.mutable_commit()->set_book(shard.book);
    const Delivery delivery = {queues().LastOf(shard), {MakeChange(bytes)}};
    BF_ASSIGN_OR_RETURN(const uint64_t position,
                        parts_->sequencer.Append(entry, {{shard.id, delivery}}));
    absl::StrAppend(&cells_[shard], position, " ");
    return parts_->sequencer.Sync();
  }

  // Runs the loops for longer than any move takes, while the clock stands still.
  void Settle() {
    for (int round = 0; round < 20; ++round) {
      shards().Tick();
      for (const std::weak_ptr<LoopWork>& loop : loops_) {
        if (const std::shared_ptr<LoopWork> work = loop.lock()) work->step();
      }
    }
  }

  void Pass(absl::Duration time) {
    for (; time > absl::ZeroDuration(); time -= absl::Seconds(1)) {
      host_.clock.Advance(absl::Seconds(1));
      for (const auto& [address, worker] : workers_) {
        if (!worker.silent) manager().Heartbeat(worker.request.served()).IgnoreError();
      }
      manager().Sweep();
      Settle();
    }
    parts_->log->Maintain();
    parts_->log->CollectGarbage();
  }

  // Whether the worker has each of the shard's changes once.
  bool Holds(const FakeWorker& worker, ShardKey shard) const {
    return worker.CellsOf(shard) == cells_.at(shard);
  }

  absl::Status HealthOf(ShardKey shard) const { return parts_->catalog.Find(shard.book)->health(); }
  MembershipManager& manager() { return parts_->manager; }
  ShardTable& shards() { return parts_->shards; }
  DeliveryQueues& queues() { return parts_->sequencer.queues(); }

  FakeHost host_;
  std::map<std::string, FakeWorker> workers_;
  std::map<ShardKey, std::string> cells_;
  std::unique_ptr<Parts> parts_;

 private:
  struct HeldLoop final : Loop {
    std::shared_ptr<LoopWork> work;
  };

  std::vector<std::weak_ptr<LoopWork>> loops_;
  uint64_t incarnation_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SERVER_FAKE_FLEET_H_
