#include "tests/simulation/network.h"

#include <deque>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/status.h"
#include "server/coordinator/service/stage_session.h"
#include "server/store/folder_store.h"

namespace binfleet {
namespace {

absl::Status Lost() { return absl::UnavailableError("the call was lost"); }

absl::Status NeverCancelled() { return absl::OkStatus(); }

// `reach` says whether the two ends can talk just now, and `serve` is the other end's handler.
template <typename Answer>
absl::StatusOr<Answer> Exchange(World& world, const std::function<bool()>& reach,
                                const std::function<absl::StatusOr<Answer>()>& serve,
                                std::function<void()> serve_late) {
  world.Yield();
  if (!reach() || world.Strikes("lost request", 150)) return Lost();
  if (world.Strikes("late request", 150)) {
    world.Delay(std::move(serve_late));
    return Lost();
  }
  absl::StatusOr<Answer> answer = serve();
  world.Yield();
  if (!reach() || world.Strikes("lost answer", 100)) return Lost();
  return answer;
}

CoordinatorProcess* ChooseRunning(const Network& network, bool leads) {
  std::vector<CoordinatorProcess*> running;
  for (const auto& [address, one] : network.coordinators) {
    if (one->is_running() && (!leads || one->lead != nullptr)) running.push_back(one.get());
  }
  return running.empty() ? nullptr : running[network.world.Below(running.size())];
}

class Pieces final : public WorkerClient::PieceStream {
 public:
  explicit Pieces(absl::StatusOr<std::deque<worker_pb::Piece>> pieces)
      : pieces_(std::move(pieces)) {}

  bool Read(worker_pb::Piece& piece) override {
    if (!pieces_.ok() || pieces_->empty()) return false;
    piece = std::move(pieces_->front());
    pieces_->pop_front();
    return true;
  }
  absl::Status Finish() override { return pieces_.status(); }

 private:
  absl::StatusOr<std::deque<worker_pb::Piece>> pieces_;
};

class SimulatedWorkerClient final : public WorkerClient {
 public:
  SimulatedWorkerClient(Network& network, const CoordinatorProcess& from, std::string address)
      : network_(network), from_(from), address_(std::move(address)) {}

  absl::StatusOr<worker_pb::ApplyResponse> Apply(std::span<const ApplyMessage> messages,
                                                 const CancelCheck& /*check*/) override {
    auto requests = std::make_shared<std::vector<worker_pb::ApplyRequest>>();
    for (const ApplyMessage& pieces : messages) {
      std::string bytes;
      for (const Packet& piece : pieces) bytes += *piece;
      BF_CHECK(requests->emplace_back().ParseFromString(bytes));
    }
    Disturb(*requests);
    return Call<worker_pb::ApplyResponse>([requests](WorkerNode& node) {
      size_t next = 0;
      return node.Apply([&](worker_pb::ApplyRequest& request) {
        if (next == requests->size()) return false;
        request = (*requests)[next++];
        return true;
      });
    });
  }

  std::unique_ptr<PieceStream> Collect(const worker_pb::CollectRequest& request,
                                       const CancelCheck& /*check*/) override {
    using All = std::deque<worker_pb::Piece>;
    return std::make_unique<Pieces>(Call<All>([request](WorkerNode& node) -> absl::StatusOr<All> {
      All pieces;
      const auto keep = [&](const worker_pb::Piece& piece) {
        pieces.push_back(piece);
        return absl::OkStatus();
      };
      BF_RETURN_IF_ERROR(node.Collect(request, keep, NeverCancelled));
      return pieces;
    }));
  }

  absl::StatusOr<worker_pb::Checkpoint> Save(const worker_pb::SaveRequest& request,
                                             const CancelCheck& /*check*/) override {
    return Call<worker_pb::Checkpoint>(
        [request](WorkerNode& node) { return node.Save(request, NeverCancelled); });
  }

  absl::Status Load(const worker_pb::LoadRequest& request, const CancelCheck& /*check*/) override {
    return Call<worker_pb::Done>(
               [request](WorkerNode& node) { return node.Load(request, NeverCancelled); })
        .status();
  }

  absl::StatusOr<worker_pb::Checkpoint> Import(const worker_pb::ImportRequest& /*request*/,
                                               const CancelCheck& /*check*/) override {
    return absl::UnimplementedError("no worker is of format 1");
  }
  absl::StatusOr<worker_pb::CommunicatorId> NewCommunicator(
      const worker_pb::Membership& /*membership*/, const CancelCheck& /*check*/) override {
    return absl::UnimplementedError("no worker has a GPU");
  }
  absl::Status JoinCommunicator(const worker_pb::JoinRequest& /*request*/,
                                const CancelCheck& /*check*/) override {
    return absl::UnimplementedError("no worker has a GPU");
  }

 private:
  // A change with no action fails on the worker, and leaves its cells out, as on a failing device.
  void Disturb(std::vector<worker_pb::ApplyRequest>& requests) const {
    World& world = network_.world;
    if (requests.size() < 2) return;
    auto& changes = *requests[world.Below(requests.size() - 1)].mutable_changes();
    worker_pb::Change& change = changes[static_cast<int>(world.Below(changes.size()))];
    if (change.position() != 0 && world.Strikes("failed change", 300)) change.clear_action();
    if (world.Strikes("broken stream", 40)) requests.resize(1 + world.Below(requests.size() - 1));
  }

  template <typename Answer>
  absl::StatusOr<Answer> Call(std::function<absl::StatusOr<Answer>(WorkerNode&)> handler) {
    const auto serve = [&network = network_, address = address_,
                        handler = std::move(handler)]() -> absl::StatusOr<Answer> {
      const auto found = network.workers.find(address);
      if (found == network.workers.end() || found->second->busy) return Lost();
      const std::shared_ptr<WorkerProcess> worker = found->second;
      worker->busy = true;
      absl::StatusOr<Answer> answer = handler(*worker->node);
      worker->busy = false;
      return answer;
    };
    const auto reach = [this] {
      const auto found = network_.workers.find(address_);
      return from_.alive && found != network_.workers.end() &&
             found->second->cut_off_until < network_.world.Now();
    };
    return Exchange<Answer>(network_.world, reach, serve, [serve] { serve().IgnoreError(); });
  }

  Network& network_;
  const CoordinatorProcess& from_;
  const std::string address_;
};

class SimulatedCoordinatorClient final : public CoordinatorClient {
 public:
  SimulatedCoordinatorClient(Network& network, WorkerProcess& worker)
      : network_(network), worker_(worker) {}

  const std::string& address() const override { return address_; }

  absl::StatusOr<worker_pb::Welcome> Register(const worker_pb::RegisterRequest& request) override {
    return Call<worker_pb::Welcome>(
        [request](Coordinator& lead) { return lead.membership.Register(request); });
  }

  absl::StatusOr<worker_pb::Standing> Heartbeat(const worker_pb::Membership& request) override {
    return Call<worker_pb::Standing>(
        [request](Coordinator& lead) { return lead.membership.Heartbeat(request); });
  }

  absl::StatusOr<worker_pb::Standing> Leave(const worker_pb::LeaveRequest& request) override {
    return Call<worker_pb::Standing>(
        [request](Coordinator& lead) { return lead.membership.Leave(request); });
  }

  // Every worker has the store itself, where nothing stops one that has been given up.
  absl::Status Put(const std::string& /*name*/,
                   std::span<const std::string_view> /*pieces*/) override {
    return Lost();
  }
  absl::Status GetRange(const std::string& /*name*/, ByteRange /*range*/,
                        std::string& /*bytes*/) override {
    return Lost();
  }

 private:
  template <typename Answer>
  absl::StatusOr<Answer> Call(std::function<absl::StatusOr<Answer>(Coordinator&)> handler) {
    if (lead_.empty()) {
      if (const CoordinatorProcess* any = network_.AnyLead()) lead_ = any->address;
    }
    const auto serve = [&network = network_, address = lead_,
                        handler = std::move(handler)]() -> absl::StatusOr<Answer> {
      const CoordinatorProcess* process = network.FindRunning(address);
      if (process == nullptr || process->lead == nullptr) return Lost();
      absl::StatusOr<Answer> answer = handler(*process->lead);
      if (absl::IsFailedPrecondition(answer.status())) return process->Confirmed(answer.status());
      return process->alive ? answer : Lost();
    };
    const auto reach = [this] {
      return worker_.alive && worker_.cut_off_until < network_.world.Now();
    };
    absl::StatusOr<Answer> answer =
        Exchange<Answer>(network_.world, reach, serve, [serve] { serve().IgnoreError(); });
    if (absl::IsUnavailable(answer.status())) lead_.clear();
    return worker_.busy ? Lost() : answer;
  }

  const std::string address_ = "the coordinator";
  Network& network_;
  WorkerProcess& worker_;
  std::string lead_;  // The one that it calls until that fails.
};

class SimulatedSliceFetcher final : public SliceFetcher {
 public:
  SimulatedSliceFetcher(Network& network, WorkerProcess& worker)
      : network_(network), worker_(worker) {}

  std::vector<Changes> Fetch(std::span<const worker_pb::Slice* const> slices) override {
    network_.world.Yield();
    std::vector<Changes> fetched;
    for (const worker_pb::Slice* slice : slices) {
      Changes& changes = fetched.emplace_back();
      CoordinatorProcess* follower = network_.FindRunning(slice->coordinator());
      if (follower == nullptr || !worker_.alive) continue;
      for (const Packet& change : follower->segments.Take(*slice)) {
        BF_CHECK(changes.emplace_back().ParseFromString(*change));
      }
      if (network_.world.Strikes("lost slice", 8)) changes.clear();
    }
    return fetched;
  }

 private:
  Network& network_;
  WorkerProcess& worker_;
};

class SimulatedStage final : public StageStream {
 public:
  SimulatedStage(const CoordinatorProcess& follower, CoordinatorProcess& lead)
      : follower_(follower),
        lead_(lead),
        session_(
            std::make_shared<StageSession>(*lead.lead, NeverCancelled, /*has_deadline=*/false)) {}
  ~SimulatedStage() override { session_->Abandon(); }

  void Ask(const lead_pb::StageRequest& request, std::function<void(Answer)> done) override {
    World& world = lead_.world;
    world.Yield();
    if (!follower_.alive || !lead_.is_running() || world.Strikes("broken stage", 150) ||
        (request.has_reserve() && !HasRoom(request.reserve()))) {
      session_->Abandon();
      return done(Lost());
    }
    // The last answer comes later, when the follower may have gone.
    const std::shared_ptr<StageSession> session = session_;
    session->Handle(request, [&lead = lead_, open = std::weak_ptr(open_),
                              done = std::move(done)](const Answer& answer) {
      if (open.expired()) return;
      done(answer.ok() ? answer : lead.Confirmed(answer.status()));
    });
  }

 private:
  // A task that had to wait would be served by a thread.
  bool HasRoom(const lead_pb::StageRequest::Reserve& room) const {
    const auto is_savable = [] { return false; };
    return std::ranges::all_of(lead_.lead->catalog.List(),
                               [&](const BookPtr& book) {
                                 return lead_.lead->backpressure.TryReserve(
                                            {book->number(), room.bytes(), is_savable}) != nullptr;
                               }) &&
           lead_.lead->backpressure.TryReserve({0, room.bytes(), is_savable}) != nullptr;
  }

  const CoordinatorProcess& follower_;
  CoordinatorProcess& lead_;
  const std::shared_ptr<StageSession> session_;
  const std::shared_ptr<bool> open_ = std::make_shared<bool>();
};

class SimulatedStore final : public ObjectStore {
 public:
  SimulatedStore(Network& network, const bool& alive)
      : world_(network.world),
        alive_(alive),
        folder_(NewFolderStore(network.store_disk.Mount(NeverCancelled))) {}

  absl::Status Put(const std::string& name, std::span<const std::string_view> pieces) override {
    BF_RETURN_IF_ERROR(Reach());
    const bool fails = world_.Strikes("failed write to the store", 60);
    BF_RETURN_IF_ERROR(
        folder_->Put(name, pieces.first(fails ? world_.Below(pieces.size() + 1) : pieces.size())));
    return fails ? Lost() : Reach();
  }

  absl::Status GetRange(const std::string& name, ByteRange range, std::string& bytes) override {
    BF_RETURN_IF_ERROR(Reach());
    return folder_->GetRange(name, range, bytes);
  }

  absl::Status Delete(const std::string& name) override {
    return alive_ && !world_.Strikes("failed deletion", 100) ? folder_->Delete(name) : Lost();
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& prefix) override {
    return folder_->List(prefix);
  }
  std::string Describe(const std::string& name) const override { return name; }

 private:
  absl::Status Reach() {
    world_.Yield();
    return alive_ && !world_.Strikes("unreachable store", 200) ? absl::OkStatus() : Lost();
  }

  World& world_;
  const bool& alive_;
  const std::unique_ptr<ObjectStore> folder_;
};

}  // namespace

absl::Status CoordinatorProcess::Confirmed(const absl::Status& status) const {
  if (status.ok() || absl::IsUnavailable(status)) return status;
  BF_RETURN_IF_ERROR(lead->log->Confirm());
  return alive ? status : Lost();
}

CoordinatorProcess* Network::AnyCoordinator() const {
  return ChooseRunning(*this, /*leads=*/false);
}

CoordinatorProcess* Network::AnyLead() const { return ChooseRunning(*this, /*leads=*/true); }

CoordinatorProcess* Network::FindRunning(const std::string& address) const {
  const auto found = coordinators.find(address);
  return found != coordinators.end() && found->second->is_running() ? found->second.get() : nullptr;
}

std::unique_ptr<WorkerClient> ConnectToWorker(Network& network, const CoordinatorProcess& from,
                                              const std::string& address) {
  return std::make_unique<SimulatedWorkerClient>(network, from, address);
}

std::unique_ptr<SliceFetcher> ConnectToFollowers(Network& network, WorkerProcess& worker) {
  return std::make_unique<SimulatedSliceFetcher>(network, worker);
}

std::unique_ptr<StageStream> OpenStage(const CoordinatorProcess& follower,
                                       CoordinatorProcess& lead) {
  return std::make_unique<SimulatedStage>(follower, lead);
}

std::unique_ptr<CoordinatorClient> ConnectFromWorker(Network& network, WorkerProcess& worker) {
  return std::make_unique<SimulatedCoordinatorClient>(network, worker);
}

std::unique_ptr<ObjectStore> ConnectToStore(Network& network, const bool& alive) {
  return std::make_unique<SimulatedStore>(network, alive);
}

}  // namespace binfleet
