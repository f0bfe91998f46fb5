#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_STAGE_SESSION_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_STAGE_SESSION_H_

#include <functional>
#include <memory>
#include <string>

#include "server/coordinator/service/local_committer.h"

namespace binfleet {

// The lead's side of one Lead.Stage call, apart from its socket. Not thread-safe.
class StageSession : public std::enable_shared_from_this<StageSession> {
 public:
  using Done = std::function<void(absl::StatusOr<lead_pb::StageResponse>)>;

  // As for a LocalCommitter.
  StageSession(Coordinator& coordinator, CancelCheck check, bool has_deadline)
      : coordinator_(coordinator), committer_(coordinator, std::move(check), has_deadline) {}

  // `done` must not block. An error may rest on entries that have not been synced.
  void Handle(const lead_pb::StageRequest& request, const Done& done);
  // The last answer has been given.
  bool ended() const { return stage_ == Stage::kEnded; }
  // For a call that has broken off.
  void Abandon();

 private:
  enum class Stage : uint8_t { kNew, kOpen, kReserved, kEnded };

  void Open(const lead_pb::StageRequest::Open& request, const Done& done);
  absl::StatusOr<lead_pb::StageResponse> AnswerWhileOpen(const lead_pb::StageRequest& request);
  absl::Status Claim(const lead_pb::StageRequest::Claim& request, lead_pb::StageResponse& answer);
  void Reserve(const lead_pb::StageRequest::Reserve& request, const Done& done);
  Committer::Outcome Commit();
  void End(const Committer::Outcome& outcome, const Done& done);

  Coordinator& coordinator_;
  LocalCommitter committer_;
  Stage stage_ = Stage::kNew;
  std::string follower_;
  std::string proposal_;  // Serialized, as far as it has come.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_STAGE_SESSION_H_
