#include "server/coordinator/admin/membership_manager.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "absl/time/clock.h"
#include "core/bytes.h"
#include "core/status.h"
#include "core/version.h"
#include "rpc/host_port.h"
#include "server/coordinator/shards/checkpointer.h"
#include "server/coordinator/shards/shard_loader.h"
#include "server/protocol/heartbeat.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// A load keeps one core of the worker busy, and a lost worker leaves several shards.
constexpr int kLoadersPerWorker = 4;

absl::Status Ping(const WorkerHandle& worker) {
  worker_pb::ApplyRequest nothing;
  *nothing.mutable_membership() = worker.membership;
  const std::array messages = {WorkerClient::ApplyMessage{Pack(nothing)}};
  const CancelCheck briefly = WaitAtMost(kAwayAfter / 2, absl::UnavailableError("no answer"));
  return worker.client->Apply(messages, briefly).status();
}

}  // namespace

// The loops that serve one worker, for one membership.
class MembershipManager::Session {
 public:
  Session(WorkerLink link, std::optional<WorkerId> format1_id, const LoopStarter& start)
      : process(LocalProcess::ListeningAt(link.worker->profile.address())),
        shared_(std::make_shared<Shared>(std::move(link))) {
    Run(start, sender_);
    Run(start, std::make_shared<Checkpointer>(shared_->link, format1_id));
    for (int i = 0; i < kLoadersPerWorker; ++i)
      Run(start, std::make_shared<ShardLoader>(shared_->link));
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { End(); }

  void End() { shared_->ended = true; }  // Cuts its calls short.
  absl::Duration Outage() const { return sender_->Outage(); }

  worker_pb::Welcome welcome;
  bool was_away = false;
  const std::optional<LocalProcess> process;

 private:
  struct Shared {
    explicit Shared(WorkerLink given) : link(std::move(given)) {
      link.check = [this] { return ended ? absl::CancelledError() : absl::OkStatus(); };
    }

    WorkerLink link;
    std::atomic<bool> ended = false;
  };

  // In a simulation a step can outlast the session, so it shares what it uses.
  template <typename Worker>
  void Run(const LoopStarter& start, std::shared_ptr<Worker> work) {
    const auto step = [shared = shared_, work] { return !shared->ended && work->Step(); };
    // The loops are joined one after another, so none may begin a long wait after the end.
    const auto wait = [shared = shared_, work] {
      shared->ended ? absl::SleepFor(absl::Milliseconds(1)) : work->Wait();
    };
    loops_.push_back(start({step, wait}));
  }

  const std::shared_ptr<Shared> shared_;
  const std::shared_ptr<ChangeSender> sender_ = std::make_shared<ChangeSender>(shared_->link);
  std::vector<std::unique_ptr<Loop>> loops_;
};

MembershipManager::MembershipManager(Options options, ShardTable& shards,
                                     const BookCatalog& catalog)
    : options_(std::move(options)),
      shards_(shards),
      workers_(shards.workers()),
      sequencer_(shards.sequencer()),
      recovered_(sequencer_.log().recovered()),
      catalog_(catalog),
      last_id_(recovered_.capacity.last_worker()),
      last_sweep_(workers_.clock().Now()) {}

MembershipManager::~MembershipManager() {
  for (const auto& [worker, session] : sessions_) session->End();
}

WorkerPtr MembershipManager::MakeHandle(WorkerId worker,
                                        const worker_pb::RegisterRequest& request) const {
  WorkerHandle handle = {.profile = request.profile(),
                         .client = options_.connect(request.profile().address())};
  handle.membership.set_fleet(recovered_.starts.front().incarnation);
  handle.membership.set_coordinator(recovered_.starts.back().incarnation);
  handle.membership.set_worker(worker);
  handle.membership.set_incarnation(request.incarnation());
  return std::make_shared<const WorkerHandle>(std::move(handle));
}

bool MembershipManager::IsOfThisFleet(const worker_pb::RegisterRequest& request) const {
  return request.served().fleet() == recovered_.starts.front().incarnation;
}

absl::Status MembershipManager::CheckRequest(const worker_pb::RegisterRequest& request) const {
  if (request.protocol() != kWorkerProtocol) {
    return absl::FailedPreconditionError(
        absl::StrCat("the worker (binfleet ", request.version(), ") speaks protocol ",
                     request.protocol(), ", and the coordinator (binfleet ", kVersion,
                     ") protocol ", kWorkerProtocol, "; upgrade the older one"));
  }
  // A worker that gives a wrong address must learn it now, before it is trusted with cells.
  const std::string& address = request.profile().address();
  BF_RETURN_IF_ERROR(HostPort::Parse(address).status());
  BF_RETURN_IF_ERROR(Annotate(Ping(*MakeHandle(0, request)),
                              "the coordinator cannot call this worker at ", address));
  if (IsOfThisFleet(request)) return CheckHistory(request);
  // It just drops the shards that it has in memory from another fleet.
  if (request.format1_position() == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the worker's data directory holds cells of another fleet; give the coordinator that "
      "fleet's directory, or the worker none");
}

// A worker that has seen more than the log has shows that acknowledged tasks are missing.
absl::Status MembershipManager::CheckHistory(const worker_pb::RegisterRequest& request) const {
  uint64_t seen = request.format1_position();
  for (const auto& shard : request.shards()) seen = std::max(seen, shard.applied().position());
  const absl::Status status = sequencer_.log().CheckHistory(
      request.served().coordinator(), seen, "the worker at " + request.profile().address());
  return absl::IsDataLoss(status) ? absl::FailedPreconditionError(status.message()) : status;
}

// One that the fleet has given up, or never knew, has nothing to import, and gets 0.
std::optional<WorkerId> MembershipManager::Format1IdOf(
    const worker_pb::RegisterRequest& request) const {
  if (request.profile().identity() == 0) return std::nullopt;
  for (const auto& [id, profile] : recovered_.format1_workers) {
    if (profile.identity() == request.profile().identity()) return id;
  }
  return 0;
}

// A worker keeps its id through a restart of the coordinator. No run gives one twice.
WorkerId MembershipManager::ChooseId(const worker_pb::RegisterRequest& request) {
  const WorkerId old = request.served().worker();
  const bool keeps = IsOfThisFleet(request) && old != 0 &&
                     old <= recovered_.capacity.last_worker() && returned_.insert(old).second;
  return keeps ? old : ++last_id_;
}

absl::Status MembershipManager::RecordCapacity(bool shrink) {
  const std::vector<uint64_t> budgets = shards_.UpdateCapacity(shrink);
  stored_pb::Entry entry;
  entry.mutable_capacity()->set_last_worker(last_id_);
  entry.mutable_capacity()->mutable_budgets()->Add(budgets.begin(), budgets.end());
  return sequencer_.AppendAndSync(std::move(entry));
}

absl::StatusOr<worker_pb::Welcome> MembershipManager::Register(
    const worker_pb::RegisterRequest& request) {
  BF_RETURN_IF_ERROR(CheckRequest(request));
  const worker_pb::Profile& profile = request.profile();
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(sequencer_.log().health());
  for (const auto& [worker, session] : sessions_) {
    if (session->welcome.membership().incarnation() == request.incarnation())
      return session->welcome;
  }
  for (const auto& [worker, process] : drained_) {
    if (process == profile.process()) return worker_pb::Welcome();
  }
  for (const WorkerTable::Entry& entry : workers_.List()) {
    const worker_pb::Profile& known = entry.worker->profile;
    if (known.process() == profile.process() || known.address() == profile.address()) {
      Remove(entry.worker, "was restarted");
    }
  }

  const WorkerPtr handle = MakeHandle(ChooseId(request), request);
  const auto& kept =
      (IsOfThisFleet(request) ? request : worker_pb::RegisterRequest::default_instance()).shards();
  const std::vector<HomeId> homes = shards_.AddWorker(handle, kept);
  const auto damage = [&catalog = catalog_](BookNumber number, const std::string& cause) {
    if (const BookPtr book = catalog.Find(number)) book->Damage(cause);
  };
  auto& session = sessions_[handle->id()] = std::make_unique<Session>(
      WorkerLink{handle, shards_, damage}, Format1IdOf(request), options_.start_loop);
  *session->welcome.mutable_membership() = handle->membership;
  session->welcome.mutable_homes()->Add(homes.begin(), homes.end());
  CommitLog& log = sequencer_.log();
  if (log.durable()) session->welcome.set_store_marker(log.objects().MarkerName());
  BF_RETURN_IF_ERROR(RecordCapacity(/*shrink=*/false));
  spdlog::info("{} joined with {} on {}", handle->Describe(), FormatBytes(profile.memory_budget()),
               profile.device());
  return session->welcome;
}

absl::StatusOr<worker_pb::Standing> MembershipManager::Heartbeat(
    const worker_pb::Membership& membership) {
  const std::optional<WorkerTable::Entry> entry = workers_.RecordHeartbeat(membership);
  if (!entry) return absl::FailedPreconditionError("the membership has ended");
  worker_pb::Standing standing;
  standing.set_imported(entry->imported);
  return standing;
}

worker_pb::Standing MembershipManager::Leave(const worker_pb::LeaveRequest& request) {
  const absl::MutexLock lock(&mutex_);
  worker_pb::Standing standing;
  standing.set_dismissed(true);
  const std::optional<WorkerTable::Entry> entry = workers_.RecordHeartbeat(request.membership());
  if (!entry) return standing;
  const WorkerId worker = entry->worker->id();
  // Saving first only spares the others a replay, so it is not worth waiting for a failing store.
  if (sequencer_.log().durable() && !request.at_once() && workers_.CheckHealthy(worker).ok()) {
    if (!entry->draining) {
      workers_.SetDraining(worker, true);
      shards_.Reschedule();
    }
    standing.set_dismissed(shards_.IsEmpty(worker).value_or(true));
  }
  if (standing.dismissed()) Remove(entry->worker, "was stopped");
  return standing;
}

std::optional<std::string> MembershipManager::WhyLost(const WorkerTable::Entry& entry,
                                                      const Session& session) const {
  const absl::Duration absence = std::max(entry.silence, session.Outage());
  if (session.process &&
      (session.Outage() > absl::ZeroDuration() || absence > kHeartbeatInterval) &&
      session.process->HasEnded()) {
    return "has ended";
  }
  if (absence <= options_.timeout || (session.process && !sequencer_.log().durable()))
    return std::nullopt;
  return absl::StrCat("was out of reach for ", absl::FormatDuration(options_.timeout));
}

void MembershipManager::Sweep() {
  const absl::MutexLock lock(&mutex_);
  const MonotonicTime now = workers_.clock().Now();
  // If this process was suspended, the silence was not the workers'.
  if (now - std::exchange(last_sweep_, now) > kAwayAfter) workers_.ResetHeartbeats();
  bool changed = false;
  for (const WorkerTable::Entry& entry : workers_.List()) {
    const WorkerId worker = entry.worker->id();
    Session& session = *sessions_.at(worker);
    if (const std::optional<std::string> how = WhyLost(entry, session)) {
      Remove(entry.worker, *how);
      continue;
    }
    workers_.SetUnreachable(worker, session.Outage() > kAwayAfter);
    sequencer_.queues().SetAway(worker, entry.away());
    changed = std::exchange(session.was_away, entry.away()) != entry.away() || changed;
  }
  if (changed) shards_.Reschedule();
}

absl::StatusOr<std::vector<std::string>> MembershipManager::Retire(WorkerId worker) {
  if (ListAwaitedWorkers().contains(worker)) return RetireFormat1Worker(worker);
  const absl::MutexLock lock(&mutex_);
  const absl::StatusOr<WorkerTable::Entry> entry = workers_.Find(worker);
  // It may just have been given up by itself.
  if (!entry.ok() && worker != 0 && worker <= last_id_ && sequencer_.log().durable())
    return std::vector<std::string>();
  BF_RETURN_IF_ERROR(entry.status());
  if (entry->away()) return Remove(entry->worker, "was retired");
  return absl::FailedPreconditionError(
      absl::StrCat(entry->worker->Describe(), " is not away; drain it, which loses nothing"));
}

std::map<WorkerId, worker_pb::Profile> MembershipManager::ListAwaitedWorkers() const {
  std::map<WorkerId, worker_pb::Profile> awaited;
  for (const auto& [worker, books] : shards_.ListImports()) {
    const auto known = recovered_.format1_workers.find(worker);
    const auto is_whole = [this](BookNumber number) {
      const BookPtr book = catalog_.Find(number);
      return book != nullptr && book->health().ok();
    };
    if (known != recovered_.format1_workers.end() && !workers_.Find(worker).ok() &&
        std::ranges::any_of(books, is_whole)) {
      awaited.insert(*known);
    }
  }
  return awaited;
}

absl::StatusOr<std::vector<std::string>> MembershipManager::RetireFormat1Worker(WorkerId worker) {
  const std::string cause = absl::StrCat("worker ", worker, " was retired");
  stored_pb::Entry entry;
  entry.mutable_damage()->set_cause(cause);
  std::vector<std::string> damaged;
  const std::vector<BookNumber> books = shards_.ListImports()[worker];
  for (const BookNumber number : books) {
    const BookPtr book = catalog_.Find(number);
    if (book == nullptr || !book->Damage(cause)) continue;
    entry.mutable_damage()->add_books(number);
    damaged.push_back(book->ref().name);
  }
  BF_RETURN_IF_ERROR(sequencer_.AppendAndSync(std::move(entry)));
  return damaged;
}

absl::Status MembershipManager::Dismiss(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  const absl::StatusOr<WorkerTable::Entry> entry = workers_.Find(worker);
  if (!entry.ok())
    return absl::UnavailableError(absl::StrCat("worker ", worker, " has left during the drain"));
  Remove(entry->worker, "was drained");
  drained_[worker] = entry->worker->profile.process();
  return RecordCapacity(/*shrink=*/true);
}

bool MembershipManager::WasDrained(WorkerId worker) const {
  const absl::MutexLock lock(&mutex_);
  return drained_.contains(worker);
}

std::vector<std::string> MembershipManager::Remove(const WorkerPtr& worker,
                                                   const std::string& how) {
  const std::string cause = absl::StrCat(worker->Describe(), " ", how);
  spdlog::info("{}", cause);
  sessions_.at(worker->id())->End();
  std::vector<std::string> damaged;
  for (const BookNumber number : shards_.RemoveWorker(worker->id())) {
    const BookPtr book = catalog_.Find(number);
    if (book != nullptr && book->Damage(cause)) damaged.push_back(book->ref().name);
  }
  sessions_.erase(worker->id());
  std::ranges::sort(damaged);
  return damaged;
}

}  // namespace binfleet
