#include "server/worker/run_worker.h"

#include <climits>
#include <memory>
#include <optional>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "proto/channel.h"
#include "server/heartbeat.h"
#include "server/serving.h"
#include "server/worker/worker_service.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Keeps a worker in the fleet.
class Registration {
 public:
  Registration(const std::string& coordinator, const Credentials& credentials,
               wire::RegisterRequest request, Backend& backend, WorkerService& service)
      : registry_(coordinator, "binfleet.worker.v1.Registry", credentials),
        request_(std::move(request)),
        backend_(backend),
        service_(service) {
    StartAfresh();
  }

  ~Registration() {
    wire::Done done;
    if (membership_) Ask("Leave", *membership_, done).IgnoreError();  // Silence says it too.
  }

  bool registered() const { return membership_.has_value(); }
  const Stay& stay() const { return *stay_; }

  // Registers, or sends a heartbeat.
  absl::Status Renew() {
    const absl::Status status = membership_ ? Beat() : Register();
    // The first miss may be a coordinator that is stopping together with its workers.
    misses_ = status.ok() ? 0 : misses_ + 1;
    if (misses_ == 2) {
      spdlog::warn("waiting for the coordinator at {}: {}", registry_.address(), status.ToString());
    }
    return status;
  }

 private:
  void StartAfresh() {
    stay_ = std::make_shared<Stay>(backend_);
    request_.set_incarnation(stay_->incarnation());
    service_.SetStay(stay_);
    membership_.reset();
  }

  absl::Status Register() {
    wire::Membership membership;
    BF_RETURN_IF_ERROR(Ask("Register", request_, membership));
    spdlog::info("worker {} holds up to {} on {} ({})", membership.worker(),
                 FormatBytes(request_.memory_budget()), request_.device(), request_.model());
    membership_ = std::move(membership);
    return absl::OkStatus();
  }

  absl::Status Beat() {
    wire::Done done;
    absl::Status status = Ask("Heartbeat", *membership_, done);
    if (!absl::IsFailedPrecondition(status)) return status;
    spdlog::warn("the coordinator no longer knows this worker; dropping its cells to join afresh");
    StartAfresh();
    return Register();
  }

  absl::Status Ask(const char* method, const google::protobuf::MessageLite& request,
                   google::protobuf::MessageLite& answer) const {
    return registry_.Unary(method, request, answer,
                           WaitAtMost(kAwayAfter, absl::UnavailableError("it does not answer")));
  }

  const Channel registry_;
  wire::RegisterRequest request_;
  Backend& backend_;
  WorkerService& service_;
  std::shared_ptr<Stay> stay_;
  std::optional<wire::Membership> membership_;
  uint64_t misses_ = 0;
};

// The address at which the coordinator can call this worker.
absl::StatusOr<std::string> Advertised(const std::string& listening, const std::string& advertise) {
  BF_ASSIGN_OR_RETURN(const HostPort bound, HostPort::Parse(listening));
  if (!advertise.empty()) {
    BF_ASSIGN_OR_RETURN(HostPort given, HostPort::Parse(advertise));
    if (given.port == 0) given.port = bound.port;
    return given.text();
  }
  if (bound.host == "0.0.0.0" || bound.host == "[::]") {
    return Invalid("a worker that listens on every interface needs --advertise HOST:PORT");
  }
  return listening;
}

}  // namespace

absl::Status RunWorker(const WorkerOptions& options, Lifetime& lifetime) {
  BF_RETURN_IF_ERROR(HostPort::Parse(options.coordinator).status());
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<Gate> gate, Gate::Open(options.serving, "worker"));
  BF_ASSIGN_OR_RETURN(const Device device, Device::Parse(options.device));
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<Backend> backend, OpenBackend(device, options.backend));
  WorkerService service(*gate);
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server,
                      Server::Start(*gate, {&service}, INT_MAX));

  wire::RegisterRequest request;
  BF_ASSIGN_OR_RETURN(*request.mutable_address(), Advertised(server->address(), options.advertise));
  request.set_device(device.name());
  request.set_model(backend->model());
  request.set_memory_budget(backend->memory_budget());
  Registration registration(options.coordinator, gate->calling(), std::move(request), *backend,
                            service);

  bool announced = false;
  do {
    // Staying would damage every book that is filled from now on.
    if (registration.stay().broken()) return absl::InternalError("the device has failed");
    const absl::Status renewed = registration.Renew();
    // Waiting does not mend wrong credentials. Later on, leaving would lose cells.
    if (!announced && (absl::IsUnauthenticated(renewed) || absl::IsPermissionDenied(renewed))) {
      return Annotate(renewed, "cannot join the fleet at ", options.coordinator);
    }
    if (registration.registered() && !std::exchange(announced, true)) {
      AnnounceReady(server->address());
    }
  } while (lifetime.Sleep(kHeartbeatInterval));
  return absl::OkStatus();
}

}  // namespace binfleet
