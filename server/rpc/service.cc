#include "server/rpc/service.h"

namespace binfleet {

absl::Status CallerLeft() { return absl::CancelledError("the caller has left"); }

CancelCheck Rpc::wait() const {
  CancelCheck called = [&context = context_] {
    return context.IsCancelled() ? CallerLeft() : absl::OkStatus();
  };
  if (!has_deadline()) return called;
  const absl::Duration left = absl::FromChrono(context_.deadline()) - absl::Now();
  return WaitAtMost(left - std::min(left / 4, 3 * kPollInterval),
                    absl::DeadlineExceededError("the call's deadline has come"), std::move(called));
}

bool Rpc::has_deadline() const {
  return context_.deadline() != std::chrono::system_clock::time_point::max();
}

absl::Status Rpc::Admit(RequiredRight need, StreamLimit* streams) {
  BF_RETURN_IF_ERROR(authenticator_.CheckUser(context_));
  if (need.scope != RequiredRight::Scope::kPublic) {
    BF_ASSIGN_OR_RETURN(caller_, authenticator_.Identify(context_));
    BF_RETURN_IF_ERROR(caller_.RequireOnSomeBook(need.right));
  }
  if (streams == nullptr) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(place_, streams->Take());
  return absl::OkStatus();
}

bool Rpc::Within(absl::Duration limit, const std::function<bool()>& operation) {
  authenticator_.watchdog().Watch(&context_, limit);
  const bool succeeded = operation();
  authenticator_.watchdog().Release(&context_);
  return succeeded;
}

grpc::Status Rpc::End(const absl::Status& status, absl::Duration limit) {
  authenticator_.watchdog().Watch(&context_, limit);
  // Messages quote the caller's text, and travel in trailers, which gRPC limits to 8 KiB.
  constexpr size_t kMaxBytes = 2000;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kMaxBytes))};
}

void Service::AddHandler(const char* method, std::function<void(const Parameter&)> handler) {
  struct Handler final : grpc::internal::MethodHandler {
    explicit Handler(std::function<void(const Parameter&)> run) : run(std::move(run)) {}
    void RunHandler(const Parameter& call) override { run(call); }
    std::function<void(const Parameter&)> run;
  };
  const std::string& path = paths_.emplace_back(absl::StrCat("/", name_, "/", method));
  AddMethod(new grpc::internal::RpcServiceMethod(
      path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, new Handler(std::move(handler))));
}

}  // namespace binfleet
