#include "server/rpc/outgoing_call.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/status.h"
#include "rpc/channel.h"

namespace binfleet {

OutgoingCall::OutgoingCall(std::shared_ptr<grpc::Channel> channel, CompletionQueues& queues,
                           std::string path, const CallHeaders& headers,
                           std::shared_ptr<const void> owner)
    : owner_(std::move(owner)), queues_(queues), path_(std::move(path)) {
  // gRPC receives any bytes in a header, but aborts the process that sends them. No token has such.
  if (!headers.authorization.empty() &&
      std::ranges::all_of(headers.authorization, absl::ascii_isprint)) {
    context_.AddMetadata("authorization", headers.authorization);
  }
  context_.AddMetadata(kMaxAnswerHeader, absl::StrCat(headers.max_answer_bytes));
  if (headers.forwarded) context_.AddMetadata(kForwardedHeader, "1");
  context_.set_deadline(headers.deadline);
  // The metadata then travels with the first message, and starting has no event of its own.
  context_.set_initial_metadata_corked(true);
  stream_ = grpc::GenericStub(std::move(channel)).PrepareCall(&context_, path_, &queues.Next());
  stream_->StartCall(nullptr);
}

void* OutgoingCall::Tag(std::function<void(bool)> done) {
  return queues_.Tag([self = shared_from_this(), done = std::move(done)](bool ok) mutable {
    std::exchange(done, nullptr)(ok);
  });
}

void OutgoingCall::Write(const grpc::ByteBuffer& request, bool last,
                         std::function<void(bool)> done) {
  grpc::WriteOptions options;
  if (last) options.set_last_message();
  stream_->Write(request, options, Tag(std::move(done)));
}

void OutgoingCall::CloseWrites() {
  stream_->WritesDone(Tag([](bool /*ok*/) {}));
}

void OutgoingCall::Read(std::function<void(absl::StatusOr<ReceivedMessage>)> done) {
  stream_->Read(&answer_, Tag([this, done = std::move(done)](bool ok) {
    if (ok) return done(ReceivedMessage(answer_));
    stream_->Finish(&status_, Tag([this, done](bool /*ok*/) {
      const absl::Status status = FromPeer(status_, path_);
      status.ok() ? done(ReceivedMessage()) : done(status);
    }));
  }));
}

}  // namespace binfleet
