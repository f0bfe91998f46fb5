#include "server/coordinator/delivery/apply_messages.h"

#include <memory>
#include <string>
#include <utility>

#include "core/check.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "proto/column_codec.h"
#include "server/coordinator/delivery/coalesce.h"

namespace binfleet {
namespace {

void SetPosition(const QueuedChange& queued, worker_pb::Change& change) {
  change.set_home(queued.home);
  change.set_position(queued.position.position);
  change.set_part(queued.position.part);
}

// A protobuf message is its fields in any order, so the change's bytes go between two short pieces.
WorkerClient::ApplyMessage AroundChange(const QueuedChange& change,
                                        const worker_pb::ApplyRequest& empty) {
  constexpr uint32_t kLengthDelimited = 2;
  worker_pb::Change position;
  SetPosition(change, position);
  const Packet tail = Pack(position);
  std::string head = empty.SerializeAsString();
  {
    google::protobuf::io::StringOutputStream stream(&head);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.WriteTag(worker_pb::ApplyRequest::kChangesFieldNumber << 3 | kLengthDelimited);
    coded.WriteVarint64(change.bytes->size() + tail->size());
  }
  return {std::make_shared<const std::string>(std::move(head)), change.bytes, tail};
}

}  // namespace

std::vector<WorkerClient::ApplyMessage> ToApplyMessages(std::span<const QueuedChange> changes,
                                                        const worker_pb::Membership& membership) {
  worker_pb::ApplyRequest empty;
  *empty.mutable_membership() = membership;
  std::vector<WorkerClient::ApplyMessage> messages;
  worker_pb::ApplyRequest small = empty;
  size_t small_bytes = 0;
  const auto flush_small = [&] {
    if (small.changes().empty()) return;
    Coalesce(small);
    messages.push_back({Pack(small)});
    small.clear_changes();
    small_bytes = 0;
  };
  for (const QueuedChange& queued : changes) {
    if (queued.bytes->size() > kMaxCoalescedBytes) {
      flush_small();
      messages.push_back(AroundChange(queued, empty));
      continue;
    }
    worker_pb::Change& change = *small.add_changes();
    BF_CHECK(change.ParseFromString(*queued.bytes));
    SetPosition(queued, change);
    if ((small_bytes += queued.bytes->size()) >= kBatchBytes / 2) flush_small();
  }
  flush_small();
  messages.push_back({Pack(empty)});
  return messages;
}

}  // namespace binfleet
