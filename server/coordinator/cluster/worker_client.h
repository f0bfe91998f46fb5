#ifndef BINFLEET_SERVER_COORDINATOR_CLUSTER_WORKER_CLIENT_H_
#define BINFLEET_SERVER_COORDINATOR_CLUSTER_WORKER_CLIENT_H_

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/cancel_check.h"
#include "rpc/channel.h"
#include "server/protocol/messages.h"

namespace binfleet {

// The calls of the Worker service, to one worker. Each ends when its `check` fails. Thread-safe.
class WorkerClient {
 public:
  // A serialized ApplyRequest, in pieces that are sent without a copy.
  using ApplyMessage = std::vector<Packet>;

  // The answers of one Collect call. Destroying it cancels the call.
  class PieceStream {
   public:
    virtual ~PieceStream() = default;
    virtual bool Read(worker_pb::Piece& piece) = 0;
    virtual absl::Status Finish() = 0;
  };

  virtual ~WorkerClient() = default;

  virtual absl::StatusOr<worker_pb::ApplyResponse> Apply(std::span<const ApplyMessage> messages,
                                                         const CancelCheck& check) = 0;
  virtual std::unique_ptr<PieceStream> Collect(const worker_pb::CollectRequest& request,
                                               const CancelCheck& check) = 0;
  virtual absl::StatusOr<worker_pb::Checkpoint> Save(const worker_pb::SaveRequest& request,
                                                     const CancelCheck& check) = 0;
  virtual absl::Status Load(const worker_pb::LoadRequest& request, const CancelCheck& check) = 0;
  virtual absl::StatusOr<worker_pb::Checkpoint> Import(const worker_pb::ImportRequest& request,
                                                       const CancelCheck& check) = 0;
  virtual absl::StatusOr<worker_pb::CommunicatorId> NewCommunicator(
      const worker_pb::Membership& membership, const CancelCheck& check) = 0;
  virtual absl::Status JoinCommunicator(const worker_pb::JoinRequest& request,
                                        const CancelCheck& check) = 0;
};

// Takes the worker's HOST:PORT.
using WorkerConnector = std::function<std::unique_ptr<WorkerClient>(const std::string&)>;

WorkerConnector ConnectByGrpc(Credentials credentials);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_CLUSTER_WORKER_CLIENT_H_
