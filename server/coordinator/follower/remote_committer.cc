#include "server/coordinator/follower/remote_committer.h"

#include <utility>

#include "core/status.h"
#include "proto/column_codec.h"
#include "server/coordinator/books/booking.h"

namespace binfleet {

void RemoteCommitter::Ask(const lead_pb::StageRequest& request,
                          std::function<void(const StageStream::Answer&)> done) {
  lead_->Ask(request, [post = parts_.post, done = std::move(done)](StageStream::Answer answer) {
    post([done, answer = std::move(answer)] { done(answer); });
  });
}

void RemoteCommitter::Open(const v1::Task& task, Done done) {
  view_.handle_revision = task.book().revision();
  lead_pb::StageRequest request;
  *request.mutable_open()->mutable_task() = task;
  request.mutable_open()->set_address(parts_.address);
  Ask(request, [this, done = std::move(done)](const auto& answer) { done(NoteOpened(answer)); });
}

Committer::Outcome RemoteCommitter::NoteOpened(const StageStream::Answer& answer) {
  BF_RETURN_IF_ERROR(answer.status());
  if (!answer->has_opened()) return static_cast<KeyStatus>(answer->key_status());
  const lead_pb::StageResponse::Opened& opened = answer->opened();
  if (opened.fleet() != parts_.fleet)
    return absl::UnavailableError("the lead has another fleet now");
  view_ = {opened.run(), opened.book(), opened.revision(), view_.handle_revision};
  largest_budget_ = opened.largest_budget();
  return KeyStatus::kNew;
}

absl::StatusOr<Claims*> RemoteCommitter::Find(const std::string& histogram) {
  if (const auto found = claims_.find(histogram); found != claims_.end()) return &found->second;
  std::shared_ptr<KnownHistogram> known = parts_.claims.Find(view_, histogram);
  if (known == nullptr) {
    lead_pb::StageRequest request;
    request.set_describe(histogram);
    BF_ASSIGN_OR_RETURN(const lead_pb::StageResponse answer, lead_->AskAndWait(request));
    BookingList bookings;
    *bookings.Add() = answer.description().booking();
    BF_ASSIGN_OR_RETURN(const std::vector<ValidatedBooking> loaded, LoadBookings(bookings));
    known = std::make_shared<KnownHistogram>(loaded.front(), answer.description().index());
    parts_.claims.Add(view_, known);
  }
  return &claims_.try_emplace(histogram, std::move(known), largest_budget_, *lead_).first->second;
}

absl::Status RemoteCommitter::AddLedger(const v1::FillRequest& request) {
  lead_pb::StageRequest message;
  *message.mutable_ledger()->mutable_numbers() = request.numbers();
  *message.mutable_ledger()->mutable_keys() = request.keys();
  *message.mutable_ledger()->mutable_ledger() = request.ledger();
  return lead_->AskAndWait(message).status();
}

void RemoteCommitter::AwaitRoom(const Room& room, std::function<void(absl::Status)> done) {
  lead_pb::StageRequest request;
  request.mutable_reserve()->set_bytes(room.bytes);
  request.mutable_reserve()->mutable_shards()->Add(room.shards.begin(), room.shards.end());
  Ask(request, [this, done = std::move(done)](const StageStream::Answer& answer) {
    if (answer.ok()) segment_ = answer->segment();
    done(answer.status());
  });
}

void RemoteCommitter::Commit(RoutedTask routed, Done done) {
  if (needs_segment()) {
    if (const absl::Status written = WriteSegment(parts_.store, segment_, routed); !written.ok()) {
      return done(written);
    }
    parts_.segments.Insert(routed);
  }
  proposal_ = ToProto(routed).SerializeAsString();
  Propose(0, done);
}

void RemoteCommitter::Propose(size_t sent_bytes, const Done& done) {
  lead_pb::StageRequest request;
  request.mutable_propose()->set_data(proposal_.substr(sent_bytes, kBatchBytes));
  const size_t end = sent_bytes + request.propose().data().size();
  request.mutable_propose()->set_last(end == proposal_.size());
  Ask(request, [this, end, done](const StageStream::Answer& answer) {
    if (!answer.ok()) return done(answer.status());
    if (end < proposal_.size()) return Propose(end, done);
    done(static_cast<KeyStatus>(answer->key_status()));
  });
}

void RemoteCommitter::Abandon() {
  claims_.clear();
  lead_.reset();
}

// The lead has answered only once it was safe to.
void RemoteCommitter::Finish(Outcome outcome, Done done) {
  Abandon();
  if (needs_segment() && (!outcome.ok() || *outcome != KeyStatus::kNew)) {
    parts_.segments.Erase(segment_);
  }
  done(std::move(outcome));
}

}  // namespace binfleet
