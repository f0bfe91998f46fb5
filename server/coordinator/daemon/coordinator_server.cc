#include "server/coordinator/daemon/coordinator_server.h"

#include <chrono>
#include <utility>

#include "core/limits.h"
#include "core/status.h"
#include "server/coordinator/follower/follower_services.h"
#include "server/coordinator/service/fleet_service.h"
#include "server/coordinator/service/object_service.h"
#include "server/coordinator/service/registry_service.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Batch systems and Kubernetes wait 30 seconds between SIGTERM and SIGKILL.
constexpr absl::Duration kWindDownGrace = absl::Seconds(5);

struct Lead {
  Lead(std::unique_ptr<Coordinator> opened, const Authenticator& authenticator, PageSource pages)
      : coordinator(std::move(opened)), lead(*coordinator, authenticator, std::move(pages)) {}

  const std::unique_ptr<Coordinator> coordinator;
  FleetService fleet{*coordinator};
  RegistryService registry{*coordinator};
  ObjectService objects{coordinator->options, coordinator->log->objects().store(),
                        [this](const std::string& object, const CancelCheck& /*check*/) {
                          return CheckNamed(coordinator->log->objects(), object);
                        }};
  LeadService lead;
};

}  // namespace

// It has a lead, or else a follower.
struct CoordinatorServer::Role {
  std::vector<const Service*> services() const {
    if (follower) return follower_services->all();
    return {&lead->fleet, &lead->registry, &lead->objects, &lead->lead};
  }
  CommitLog& log() const { return *lead->coordinator->log; }
  lead_pb::LogMark seen() const { return lead ? SyncedMarkOf(log()) : follower->seen(); }

  Election::Term term;
  std::optional<Lead> lead;
  std::optional<Follower> follower;
  std::optional<FollowerServices> follower_services;
};

absl::StatusOr<std::unique_ptr<CoordinatorServer>> CoordinatorServer::Start(
    const CoordinatorOptions& options, Resources resources) {
  std::unique_ptr<CoordinatorServer> server(new CoordinatorServer(options, std::move(resources)));
  BF_RETURN_IF_ERROR(server->Open());
  return server;
}

CoordinatorServer::CoordinatorServer(CoordinatorOptions options, Resources resources)
    : options_(std::move(options)), resources_(std::move(resources)) {}

absl::Status CoordinatorServer::Open() {
  BF_ASSIGN_OR_RETURN(authenticator_, Authenticator::Open(options_.serving, "coordinator"));
  const bool leads_for_good = options_.join.empty() && resources_.database == nullptr;
  std::shared_ptr<Role> role;
  if (leads_for_good) {
    BF_ASSIGN_OR_RETURN(role, NewLead(std::nullopt));
    const absl::MutexLock lock(&mutex_);
    role_ = role;
  }
  BF_ASSIGN_OR_RETURN(
      server_,
      Server::Start(*authenticator_, role ? role->services() : std::vector<const Service*>(),
                    kMaxMessageBytes));
  // Nobody is told to call a lead that never follows.
  std::string advertised = server_->address();
  if (!leads_for_good || !options_.advertise.empty()) {
    BF_ASSIGN_OR_RETURN(advertised,
                        AdvertisedAddress(advertised, options_.advertise, "coordinator"));
  }
  {
    const absl::MutexLock lock(&mutex_);
    advertised_ = advertised;
  }
  if (resources_.database != nullptr) {
    election_.emplace(
        Election::Options{resources_.database, advertised, absl::Seconds(options_.lease_seconds)});
    election_loop_ = StartThread({[this] {
      election_->Step();
      return false;
    }});
  }
  if (!leads_for_good) SetRole(NewFollower({.lead = options_.join}));
  return absl::OkStatus();
}

CoordinatorServer::~CoordinatorServer() {
  election_loop_.reset();
  if (election_ && election_->term().is_ours) {
    election_->Resign(election_->term().epoch, absl::InfiniteDuration());
    election_->Step();  // It frees the lease, so that another need not wait for it to run out.
  }
  if (server_ != nullptr) server_->Stop();
  retiring_.clear();
  // Its threads may ask for this process's description until they end.
  std::shared_ptr<Role> last = role();
  const absl::MutexLock lock(&mutex_);
  role_.reset();
}

std::shared_ptr<CoordinatorServer::Role> CoordinatorServer::role() const {
  const absl::MutexLock lock(&mutex_);
  return role_;
}

absl::StatusOr<std::shared_ptr<CoordinatorServer::Role>> CoordinatorServer::NewLead(
    std::optional<uint64_t> epoch) {
  CoordinatorEnvironment environment = {
      .connect = ConnectByGrpc(authenticator_->calling()),
      .directory = resources_.directory,
      .store = resources_.store,
      .describe_process = std::bind_front(&CoordinatorServer::DescribeProcess, this)};
  if (epoch) {
    environment.shared = {resources_.database, *epoch, election_->WhileLeading(*epoch), seen_};
  }
  BF_ASSIGN_OR_RETURN(auto coordinator, Coordinator::Open(options_, environment));
  auto role = std::make_shared<Role>();
  role->term = {.epoch = epoch.value_or(0), .is_ours = true};
  role->lead.emplace(std::move(coordinator), *authenticator_, resources_.pages);
  return role;
}

std::shared_ptr<CoordinatorServer::Role> CoordinatorServer::NewFollower(
    const Election::Term& term) {
  auto role = std::make_shared<Role>();
  role->term = term;
  role->follower_services.emplace(role->follower.emplace(
      Follower::Parts{options_, authenticator_->calling(), *resources_.store, server_->queues(),
                      std::bind_front(&CoordinatorServer::DescribeProcess, this), term.lead,
                      std::bind_front(&CoordinatorServer::WhyNoLead, this), seen_}));
  return role;
}

// A call of the old role may be waiting for the store, and must not hold up the new one.
void CoordinatorServer::SetRole(std::shared_ptr<Role> role, const std::string& why) {
  std::shared_ptr<Routes> routes = server_->Replace(role->services(), absl::UnavailableError(why));
  {
    const absl::MutexLock lock(&mutex_);
    role_.swap(role);
  }
  std::erase_if(retiring_, [](const std::future<void>& one) {
    return one.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  retiring_.push_back(
      std::async(std::launch::async, [routes = std::move(routes), old = std::move(role)]() mutable {
        routes->AwaitCalls();
        old.reset();
      }));
}

absl::Status CoordinatorServer::Tick() {
  TrimAfterFailedTasks();
  if (election_) BF_RETURN_IF_ERROR(FollowElection());
  const std::shared_ptr<Role> present = role();
  if (present->lead && !election_) BF_RETURN_IF_ERROR(present->log().health());
  if (present->follower && present->follower->is_cut_off()) {
    seen_ = present->seen();
    SetRole(NewFollower(present->term),
            absl::StrCat("the lead at ", present->term.lead, " does not answer"));
  }
  // Later on it keeps trying, since it may be the lead that is wrong.
  if (present->follower && !is_ready_) {
    BF_RETURN_IF_ERROR(Annotate(present->follower->refusal(), "cannot follow the lead"));
  }
  if (!is_ready_ && (present->lead || present->follower->is_admitted())) {
    is_ready_ = true;
    server_->SetReady();
  }
  return absl::OkStatus();
}

absl::Status CoordinatorServer::FollowElection() {
  std::shared_ptr<Role> present = role();
  if (present->lead) {
    const absl::Status lease = election_->WhileLeading(present->term.epoch)();
    absl::Status health = lease.ok() ? present->log().health() : present->log().Fail(lease);
    if (health.ok() || absl::IsDataLoss(health)) return health;
    spdlog::warn("giving up the lead: {}", std::string(health.message()));
    election_->Resign(present->term.epoch);
  }
  BF_RETURN_IF_ERROR(NoteSeen(present->seen()));
  const Election::Term term = election_->term();
  if (present->lead || term.lead != present->term.lead ||
      (!term.lead.empty() && term.epoch != present->term.epoch)) {
    SetRole(NewFollower(term));
  }
  present.reset();  // An old lead's books must not stay in memory beside the new.
  return term.is_ours ? TakeLead(term.epoch) : absl::OkStatus();
}

absl::Status CoordinatorServer::TakeLead(uint64_t epoch) {
  spdlog::info("taking the lead");
  absl::StatusOr<std::shared_ptr<Role>> lead = NewLead(epoch);
  {
    const absl::MutexLock lock(&mutex_);
    takeover_failure_ = lead.status();
  }
  if (lead.ok()) {
    BF_RETURN_IF_ERROR(NoteSeen((*lead)->seen()));
    SetRole(*std::move(lead));
    spdlog::info("this coordinator leads");
    return absl::OkStatus();
  }
  const bool may_pass = absl::IsUnavailable(lead.status()) || absl::IsAborted(lead.status());
  if (!may_pass && (!is_ready_ || absl::IsDataLoss(lead.status()))) return lead.status();
  spdlog::warn("cannot take the lead: {}", std::string(lead.status().message()));
  // The fault may be this host's alone.
  election_->Resign(epoch, absl::Seconds(options_.lease_seconds / 3));
  return absl::OkStatus();
}

absl::Status CoordinatorServer::NoteSeen(const lead_pb::LogMark& seen) {
  if (seen_.fleet() != 0 && seen.fleet() != seen_.fleet()) {
    return absl::DataLossError("the database has another fleet than it had, without the old books");
  }
  seen_ = seen;
  return absl::OkStatus();
}

absl::Status CoordinatorServer::WhyNoLead() const {
  absl::Status cause = election_->trouble();
  const absl::MutexLock lock(&mutex_);
  cause.Update(takeover_failure_);
  return absl::UnavailableError(
      absl::StrCat("no coordinator leads just now", cause.ok() ? "" : ": ", cause.message()));
}

void CoordinatorServer::DescribeProcess(v1::FleetStatus::Coordinator& description) const {
  description.set_store_errors(resources_.store_errors->count());
  description.set_store_error(resources_.store_errors->latest());
  const absl::MutexLock lock(&mutex_);
  description.set_address(advertised_);
}

void CoordinatorServer::WindDown() {
  const std::shared_ptr<Role> present = role();
  if (present->lead && !present->log().durable()) return;  // All is about to be lost anyway.
  OpenTasks& tasks =
      present->lead ? present->lead->coordinator->open_tasks : present->follower->open_tasks();
  tasks.Close();
  tasks.AwaitThoseOpenNow(WaitAtMost(kWindDownGrace, absl::DeadlineExceededError("")))
      .IgnoreError();
  if (present->lead) present->lead->coordinator->sequencer.Sync().IgnoreError();
}

std::optional<v1::FleetStatus::Coordinator> CoordinatorServer::DescribeFollower() const {
  const std::shared_ptr<Role> present = role();
  return present->follower ? std::optional(present->follower->Describe()) : std::nullopt;
}

absl::StatusOr<lead_pb::PageData> CoordinatorServer::GetPageData(
    const lead_pb::PageRequest& request, const Caller& caller, const CancelCheck& check) const {
  const std::shared_ptr<Role> present = role();
  if (present->lead) return resources_.pages(*present->lead->coordinator, request, caller, check);
  lead_pb::PageData data;
  const absl::Duration limit = absl::Seconds(options_.read_timeout_seconds) + kWindDownGrace;
  BF_RETURN_IF_ERROR(present->follower->lead().Unary(
      "GetPageData", request, data,
      WaitAtMost(limit, absl::UnavailableError("it does not answer"), check)));
  return data;
}

}  // namespace binfleet
