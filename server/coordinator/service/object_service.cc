#include "server/coordinator/service/object_service.h"

#include <deque>
#include <utility>
#include <vector>

#include "core/status.h"
#include "proto/column_codec.h"
#include "server/coordinator/service/fleet_service.h"
#include "server/coordinator/service/registry_service.h"

namespace binfleet {
namespace {

// Far above any part of a checkpoint.
constexpr uint64_t kMaxObjectBytes = uint64_t{2} << 30;

}  // namespace

absl::Status CheckNamed(const GarbageCollector& objects, const std::string& object) {
  if (objects.IsPinned(object)) return absl::OkStatus();
  return absl::UnavailableError("the coordinator has given that checkpoint up");
}

ObjectService::ObjectService(const CoordinatorOptions& options, ObjectAccess& store, Check check)
    : Service(kRegistryServiceName, CallLimitsOf(options, nullptr)),
      store_(store),
      check_(std::move(check)) {
  Serve("PutObject", {Right::kWorker}, &executor_, &ObjectService::PutObject);
  Serve("GetObject", {Right::kWorker}, &executor_, &ObjectService::GetObject);
}

absl::StatusOr<worker_pb::Done> ObjectService::PutObject(
    const ServerCall& call, const Receive<worker_pb::ObjectChunk>& receive) {
  std::deque<worker_pb::ObjectChunk> chunks;
  std::vector<std::string_view> pieces;
  for (uint64_t bytes = 0; chunks.empty() || !chunks.back().last();) {
    if (!receive(chunks.emplace_back())) return absl::UnavailableError("the object broke off");
    if (chunks.size() == 1) BF_RETURN_IF_ERROR(check_(chunks.front().name(), call.cancel_check()));
    bytes += pieces.emplace_back(chunks.back().data()).size() + sizeof(worker_pb::ObjectChunk);
    if (bytes > kMaxObjectBytes) return Invalid("the object is too large");
  }
  BF_RETURN_IF_ERROR(store_.Put(chunks.front().name(), pieces));
  return worker_pb::Done();
}

absl::Status ObjectService::GetObject(const ServerCall& call, const worker_pb::ObjectRange& request,
                                      const Send<worker_pb::ObjectChunk>& send) {
  BF_RETURN_IF_ERROR(check_(request.name(), call.cancel_check()));
  std::string bytes;
  BF_RETURN_IF_ERROR(store_.GetRange(request.name(), {request.offset(), request.count()}, bytes));
  worker_pb::ObjectChunk chunk;
  for (size_t first = 0; first < bytes.size(); first += kBatchBytes) {
    chunk.mutable_data()->assign(bytes, first, kBatchBytes);
    BF_RETURN_IF_ERROR(send(chunk));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
