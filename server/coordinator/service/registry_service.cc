#include "server/coordinator/service/registry_service.h"

#include <algorithm>
#include <deque>
#include <string>
#include <vector>

#include "core/status.h"
#include "proto/column_codec.h"
#include "server/coordinator/service/fleet_service.h"

namespace binfleet {
namespace {

// Far above any part of a checkpoint.
constexpr uint64_t kMaxObjectBytes = uint64_t{2} << 30;

}  // namespace

RegistryService::RegistryService(Coordinator& coordinator)
    : Service("binfleet.worker.v1.Registry", CallLimitsOf(coordinator.options, nullptr)),
      membership_(coordinator.membership),
      objects_(coordinator.log->objects()) {
  Serve("Register", {Right::kWorker}, &executor_, &RegistryService::Register);
  Serve("Heartbeat", {Right::kWorker}, nullptr, &RegistryService::Heartbeat);
  Serve("Leave", {Right::kWorker}, &executor_, &RegistryService::Leave);
  Serve("PutObject", {Right::kWorker}, &object_executor_, &RegistryService::PutObject);
  Serve("GetObject", {Right::kWorker}, &object_executor_, &RegistryService::GetObject);
}

absl::StatusOr<worker_pb::Welcome> RegistryService::Register(
    const ServerCall& /*call*/, const worker_pb::RegisterRequest& request) {
  return membership_.Register(request);
}

absl::StatusOr<worker_pb::Standing> RegistryService::Heartbeat(
    const ServerCall& /*call*/, const worker_pb::Membership& request) {
  return membership_.Heartbeat(request);
}

absl::StatusOr<worker_pb::Standing> RegistryService::Leave(const ServerCall& /*call*/,
                                                           const worker_pb::LeaveRequest& request) {
  return membership_.Leave(request);
}

absl::Status RegistryService::CheckNamed(const std::string& object) const {
  if (objects_.IsPinned(object)) return absl::OkStatus();
  return absl::UnavailableError("the coordinator has given that checkpoint up");
}

absl::StatusOr<worker_pb::Done> RegistryService::PutObject(
    const ServerCall& /*call*/, const Receive<worker_pb::ObjectChunk>& receive) {
  std::deque<worker_pb::ObjectChunk> chunks;
  std::vector<std::string_view> pieces;
  for (uint64_t bytes = 0; chunks.empty() || !chunks.back().last();) {
    if (!receive(chunks.emplace_back())) return absl::UnavailableError("the object broke off");
    BF_RETURN_IF_ERROR(CheckNamed(chunks.front().name()));
    bytes += pieces.emplace_back(chunks.back().data()).size() + sizeof(worker_pb::ObjectChunk);
    if (bytes > kMaxObjectBytes) return Invalid("the object is too large");
  }
  BF_RETURN_IF_ERROR(objects_.store().Put(chunks.front().name(), pieces));
  return worker_pb::Done();
}

absl::Status RegistryService::GetObject(const ServerCall& /*call*/,
                                        const worker_pb::ObjectChunk& request,
                                        const Send<worker_pb::ObjectChunk>& send) {
  BF_RETURN_IF_ERROR(CheckNamed(request.name()));
  std::string bytes;
  BF_RETURN_IF_ERROR(objects_.store().Get(request.name(), bytes));
  worker_pb::ObjectChunk chunk;
  for (size_t first = 0; first < bytes.size(); first += kBatchBytes) {
    chunk.mutable_data()->assign(bytes, first, kBatchBytes);
    BF_RETURN_IF_ERROR(send(chunk));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
