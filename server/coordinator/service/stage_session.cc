#include "server/coordinator/service/stage_session.h"

#include <utility>

#include "core/status.h"
#include "proto/spec_codec.h"
#include "server/coordinator/books/booking.h"

namespace binfleet {

void StageSession::Handle(const lead_pb::StageRequest& request, const Done& done) {
  if (stage_ == Stage::kNew && request.has_open()) return Open(request.open(), done);
  if (stage_ == Stage::kOpen && request.has_reserve()) return Reserve(request.reserve(), done);
  if (stage_ == Stage::kReserved && request.has_propose()) {
    proposal_ += request.propose().data();
    return request.propose().last() ? End(Commit(), done) : done(lead_pb::StageResponse());
  }
  const absl::StatusOr<lead_pb::StageResponse> answer = AnswerWhileOpen(request);
  answer.ok() ? done(answer) : End(answer.status(), done);
}

void StageSession::Abandon() {
  if (std::exchange(stage_, Stage::kEnded) == Stage::kEnded) return;
  committer_.Abandon();
  coordinator_.fills.failures.Add();
}

void StageSession::End(const Committer::Outcome& outcome, const Done& done) {
  if (!outcome.ok()) {
    Abandon();
    return done(outcome.status());
  }
  stage_ = Stage::kEnded;
  committer_.Finish(outcome, [self = shared_from_this(), done](const Committer::Outcome& durable) {
    if (!durable.ok()) return done(durable.status());
    lead_pb::StageResponse answer;
    answer.set_key_status(static_cast<uint32_t>(*durable));
    done(answer);
  });
}

void StageSession::Open(const lead_pb::StageRequest::Open& request, const Done& done) {
  const Committer::Outcome status = committer_.Open(request.task());
  if (!status.ok() || *status != KeyStatus::kNew) return End(status, done);
  stage_ = Stage::kOpen;
  follower_ = request.address();
  lead_pb::StageResponse answer;
  lead_pb::StageResponse::Opened& opened = *answer.mutable_opened();
  const std::vector<LogStart>& starts = coordinator_.log->recovered().starts;
  opened.set_fleet(starts.front().incarnation);
  opened.set_run(starts.back().incarnation);
  opened.set_book(committer_.task().book().number());
  opened.set_revision(committer_.task().book_revision());
  opened.set_largest_budget(coordinator_.shards.largest_budget());
  done(answer);
}

absl::StatusOr<lead_pb::StageResponse> StageSession::AnswerWhileOpen(
    const lead_pb::StageRequest& request) {
  const bool is_open = stage_ == Stage::kOpen;
  lead_pb::StageResponse answer;
  if (is_open && request.has_describe()) {
    BF_ASSIGN_OR_RETURN(const Claims* claims, committer_.Find(request.describe()));
    *answer.mutable_description()->mutable_booking() = ToProto(claims->histogram());
    answer.mutable_description()->set_index(claims->index());
  } else if (is_open && request.has_claim()) {
    BF_RETURN_IF_ERROR(Claim(request.claim(), answer));
  } else if (is_open && request.has_ledger()) {
    BF_RETURN_IF_ERROR(committer_.AddLedger(request.ledger()));
  } else {
    return Invalid("a follower's steps are out of order");
  }
  return answer;
}

absl::Status StageSession::Claim(const lead_pb::StageRequest::Claim& request,
                                 lead_pb::StageResponse& answer) {
  BF_ASSIGN_OR_RETURN(LocalClaims * claims, committer_.task().Find(request.histogram()));
  HistogramState& histogram = claims->state();
  // The follower's labels and ranges are those of the histogram that it was told of.
  if (histogram.index != request.index()) return committer_.task().Outdated(request.histogram());
  const auto grant = [&answer](uint64_t value, bool committed) {
    lead_pb::StageResponse::Granted& granted = *answer.add_granted();
    granted.set_value(value);
    granted.set_committed(committed);
  };
  for (const v1::Block& block : request.blocks()) {
    BF_ASSIGN_OR_RETURN(const BlockLabels labels, FromProto(block, *histogram.layout));
    BF_ASSIGN_OR_RETURN(const uint64_t number, claims->ClaimBlock(labels));
    grant(number, histogram.blocks.IsCommitted(number));
  }
  for (const uint64_t range : request.ranges()) {
    BF_ASSIGN_OR_RETURN(const ShardId owner, claims->ClaimRange(range));
    grant(owner, histogram.ranges.IsCommitted(range));
  }
  if (!request.replica()) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const ShardId replica, claims->ClaimReplica());
  grant(replica, histogram.ranges.IsCommitted(replica));
  return absl::OkStatus();
}

void StageSession::Reserve(const lead_pb::StageRequest::Reserve& request, const Done& done) {
  const auto reserved = [this, self = shared_from_this(), done](const absl::Status& status) {
    if (!status.ok()) return End(status, done);
    stage_ = Stage::kReserved;
    lead_pb::StageResponse answer;
    answer.set_segment(committer_.segment());
    done(answer);
  };
  const Committer::Room room = {request.bytes(),
                                {request.shards().begin(), request.shards().end()}};
  committer_.TryReserve(room) ? reserved(absl::OkStatus()) : committer_.AwaitRoom(room, reserved);
}

Committer::Outcome StageSession::Commit() {
  lead_pb::Proposal proposal;
  if (!proposal.ParseFromString(std::exchange(proposal_, {}))) {
    return Invalid("a follower's proposal is malformed");
  }
  BF_ASSIGN_OR_RETURN(RoutedTask routed, FromProto(proposal));
  routed.segment = committer_.segment();
  routed.follower = follower_;
  if (!routed.segment.empty()) {
    BF_RETURN_IF_ERROR(coordinator_.followers.CheckSegment(follower_, routed.segment));
  }
  BF_RETURN_IF_ERROR(committer_.task().Reclaim(routed));
  return committer_.Commit(std::move(routed));
}

}  // namespace binfleet
