#include "server/coordinator/follower/lead_link.h"

#include <climits>
#include <utility>

#include "core/status.h"
#include "server/coordinator/service/lead_service.h"

namespace binfleet {
namespace {

// One carries about 1 GB/s.
constexpr size_t kForwardingChannels = 4;

using LeadCall = std::shared_ptr<OutgoingCall>;

// The client would otherwise take the lead's failure for this coordinator's.
absl::Status NameLead(const absl::Status& status, const std::string& address) {
  return absl::IsUnavailable(status) ? Annotate(status, "the lead at ", address) : status;
}

// A client that leaves looks like one that has closed its side, here as on the lead. Either way a
// task counts only if the message with its commit has arrived whole.
void PassRequests(const CallPtr& call, const LeadCall& lead) {
  call->Read([call, lead](const ReceivedMessage& request) {
    if (!request) return lead->CloseWrites();
    lead->Write(request.bytes(), /*last=*/false, [call, lead](bool ok) {
      if (ok) PassRequests(call, lead);
    });
  });
}

void PassAnswers(const CallPtr& call, const LeadCall& lead, const std::string& address) {
  lead->Read([call, lead, &address](const absl::StatusOr<ReceivedMessage>& answer) {
    if (!answer.ok() || !*answer) return call->Finish(NameLead(answer.status(), address));
    call->WriteBytes(answer->bytes(), [call, lead, &address](const absl::Status& written) {
      if (written.ok()) return PassAnswers(call, lead, address);
      lead->Cancel();
      call->Finish(written);
    });
  });
}

class GrpcStageStream final : public StageStream {
 public:
  GrpcStageStream(LeadCall lead, const std::string& address)
      : lead_(std::move(lead)), address_(address) {}
  ~GrpcStageStream() override { lead_->Cancel(); }

  void Ask(const lead_pb::StageRequest& request, std::function<void(Answer)> done) override {
    const auto parse = [&address = address_,
                        done = std::move(done)](const absl::StatusOr<ReceivedMessage>& message) {
      if (!message.ok()) return done(NameLead(message.status(), address));
      if (lead_pb::StageResponse answer; message->Parse(answer)) return done(std::move(answer));
      done(NameLead(absl::UnavailableError("it ended the task"), address));
    };
    const Packet packet = Pack(request);
    lead_->Write(BorrowBytes({&packet, 1}), /*last=*/false,
                 [lead = lead_, parse](bool /*ok*/) { lead->Read(parse); });
  }

 private:
  const LeadCall lead_;
  const std::string& address_;
};

}  // namespace

LeadLink::LeadLink(const std::string& address, const Credentials& credentials,
                   CompletionQueues& queues, std::function<absl::Status()> why_none)
    : address_(address), queues_(queues), why_none_(std::move(why_none)) {
  while (!address.empty() && channels_.size() <= kForwardingChannels) {
    channels_.emplace_back(address, kLeadService, credentials);
  }
}

LeadLink::~LeadLink() {
  calls_.reset();
  calls_ended_.WaitForNotification();
}

absl::StatusOr<LeadCall> LeadLink::Start(ServerCall& call, const std::string& path,
                                         const CallHeaders& headers) {
  if (channels_.empty()) return why_none_();
  if (call.headers().forwarded) return absl::UnavailableError("it does not lead");
  const Channel& channel = channels_[headers.forwarded ? 1 + turn_++ % kForwardingChannels : 0];
  absl::StatusOr<std::shared_ptr<grpc::Channel>> connection = channel.Connect();
  if (!connection.ok()) {
    return NameLead(absl::UnavailableError(connection.status().message()), address_);
  }
  const auto lead =
      std::make_shared<OutgoingCall>(*std::move(connection), queues_, path, headers, calls_);
  call.OnCancel([open = std::weak_ptr(lead)] {
    if (const LeadCall one = open.lock()) one->Cancel();
  });
  return lead;
}

void LeadLink::Forward(const CallPtr& call, const std::string& path, bool streams_requests,
                       const ReceivedMessage& first) {
  if (!first) return call->Finish(NoRequest());
  CallHeaders headers = call->headers();
  headers.forwarded = true;
  const absl::StatusOr<LeadCall> lead = Start(*call, path, headers);
  if (!lead.ok()) return call->Finish(lead.status());
  (*lead)->Write(first.bytes(), /*last=*/!streams_requests,
                 [this, call, lead = *lead, streams_requests](bool ok) {
                   if (ok && streams_requests) PassRequests(call, lead);
                   PassAnswers(call, lead, address_);
                 });
}

absl::StatusOr<std::unique_ptr<StageStream>> LeadLink::OpenStage(ServerCall& call) {
  CallHeaders headers = {.max_answer_bytes = INT_MAX, .deadline = call.headers().deadline};
  if (!channels_.empty() && !channels_[0].credentials().token.empty()) {
    headers.authorization = "Bearer " + channels_[0].credentials().token;
  }
  BF_ASSIGN_OR_RETURN(LeadCall lead,
                      Start(call, absl::StrCat("/", kLeadService, "/Stage"), headers));
  return std::make_unique<GrpcStageStream>(std::move(lead), address_);
}

absl::Status LeadLink::Unary(const char* method, const google::protobuf::MessageLite& request,
                             google::protobuf::MessageLite& answer, CancelCheck wait) const {
  if (channels_.empty()) return why_none_();
  return NameLead(channels_[0].Unary(method, request, answer, std::move(wait)), address_);
}

}  // namespace binfleet
