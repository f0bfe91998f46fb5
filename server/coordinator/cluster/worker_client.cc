#include "server/coordinator/cluster/worker_client.h"

#include <utility>

#include "core/status.h"

namespace binfleet {
namespace {

class GrpcPieceStream final : public WorkerClient::PieceStream {
 public:
  explicit GrpcPieceStream(Call call) : call_(std::move(call)) {}

  bool Read(worker_pb::Piece& piece) override { return call_.Read(piece); }
  absl::Status Finish() override { return call_.Finish(); }

 private:
  Call call_;
};

class GrpcWorkerClient final : public WorkerClient {
 public:
  GrpcWorkerClient(const std::string& address, const Credentials& credentials)
      : channel_(address, "binfleet.worker.v1.Worker", credentials) {}

  absl::StatusOr<worker_pb::ApplyResponse> Apply(std::span<const ApplyMessage> messages,
                                                 const CancelCheck& check) override {
    Call call = channel_.Start("Apply", check);
    for (const ApplyMessage& message : messages) {
      if (!call.Write(message, /*last=*/&message == &messages.back())) break;
    }
    worker_pb::ApplyResponse answer;
    BF_RETURN_IF_ERROR(call.FinishWith(answer));
    return answer;
  }

  std::unique_ptr<PieceStream> Collect(const worker_pb::CollectRequest& request,
                                       const CancelCheck& check) override {
    return std::make_unique<GrpcPieceStream>(channel_.Send("Collect", request, check));
  }

  absl::StatusOr<worker_pb::Checkpoint> Save(const worker_pb::SaveRequest& request,
                                             const CancelCheck& check) override {
    return Unary<worker_pb::Checkpoint>("Save", request, check);
  }

  absl::Status Load(const worker_pb::LoadRequest& request, const CancelCheck& check) override {
    return Unary<worker_pb::Done>("Load", request, check).status();
  }

  absl::StatusOr<worker_pb::Checkpoint> Import(const worker_pb::ImportRequest& request,
                                               const CancelCheck& check) override {
    return Unary<worker_pb::Checkpoint>("Import", request, check);
  }

  absl::StatusOr<worker_pb::CommunicatorId> NewCommunicator(const worker_pb::Membership& membership,
                                                            const CancelCheck& check) override {
    return Unary<worker_pb::CommunicatorId>("NewCommunicator", membership, check);
  }

  absl::Status JoinCommunicator(const worker_pb::JoinRequest& request,
                                const CancelCheck& check) override {
    return Unary<worker_pb::Done>("JoinCommunicator", request, check).status();
  }

 private:
  template <typename Answer>
  absl::StatusOr<Answer> Unary(const char* method, const google::protobuf::MessageLite& request,
                               const CancelCheck& check) const {
    Answer answer;
    BF_RETURN_IF_ERROR(channel_.Unary(method, request, answer, check));
    return answer;
  }

  const Channel channel_;
};

}  // namespace

WorkerConnector ConnectByGrpc(Credentials credentials) {
  return [credentials = std::move(credentials)](const std::string& address) {
    return std::make_unique<GrpcWorkerClient>(address, credentials);
  };
}

}  // namespace binfleet
