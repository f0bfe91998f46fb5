#include "client/upload.h"

#include <algorithm>
#include <array>
#include <functional>
#include <random>
#include <utility>

#include "client/spare_buffers.h"
#include "core/limits.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/ledger_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

void KeepData(v1::Array& array) { KeepAsSpare(std::move(*array.mutable_data())); }

// The request's rows become spare buffers, and so does the packet once it has been released.
Packet PackInSpare(v1::FillRequest request) {
  std::string bytes;
  ReserveFromSpares(bytes, request.ByteSizeLong());
  request.AppendToString(&bytes);
  for (v1::Batch& batch : *request.mutable_batches()) {
    if (!batch.has_sparse()) continue;
    v1::Sparse& sparse = *batch.mutable_sparse();
    KeepData(*sparse.mutable_indices());
    if (sparse.weight().has_array()) KeepData(*sparse.mutable_weight()->mutable_array());
    if (sparse.sample().has_array()) KeepData(*sparse.mutable_sample()->mutable_array());
  }
  return {new std::string(std::move(bytes)), [](std::string* released) {
            KeepAsSpare(std::move(*std::unique_ptr<std::string>(released)));
          }};
}

}  // namespace

Upload::Upload(std::shared_ptr<const Connection> connection, const BookRef& book,
               const std::optional<TaskKey>& key, const TaskOptions& options, Restore restore)
    : connection_(std::move(connection)),
      has_key_(key.has_value()),
      packets_(connection_->options().replay_bytes) {
  v1::Task& task = *request_.mutable_task();
  *task.mutable_book() = ToProto(book);
  if (key) {
    *task.mutable_key() = ToProto(*key);
    *task.mutable_options() = ToProto(options);
  }
  task.set_restore(static_cast<v1::Task::Restore>(restore));
  // From the system each time: a generator's state would be shared with forked children.
  std::random_device random;
  std::array<uint32_t, 4> nonce{};
  std::ranges::generate(nonce, std::ref(random));
  AppendBytes(std::span<const uint32_t>(nonce), *task.mutable_nonce());
}

absl::Status Upload::Add(v1::Batch batch) {
  if (answered()) return absl::OkStatus();
  return SendIfFull((*request_.add_batches() = std::move(batch)).ByteSizeLong());
}

absl::Status Upload::AddEntries(std::span<const LedgerEntry> entries) {
  for (size_t i = 0; i < entries.size() && !answered(); ++i) {
    BF_RETURN_IF_ERROR(SendIfFull(AppendEntry(entries[i], declared_, *request_.mutable_ledger())));
  }
  return absl::OkStatus();
}

absl::Status Upload::AddNumbers(std::span<const NamedNumber> numbers) {
  for (size_t i = 0; i < numbers.size() && !answered(); ++i) {
    BF_RETURN_IF_ERROR(SendIfFull((*request_.add_numbers() = ToProto(numbers[i])).ByteSizeLong()));
  }
  return absl::OkStatus();
}

absl::Status Upload::SendIfFull(size_t added_bytes) {
  request_bytes_ += added_bytes;
  return request_bytes_ < kBatchBytes / 2 ? absl::OkStatus() : Send();
}

absl::StatusOr<Outcome> Upload::Commit() {
  if (!answered()) {
    request_.set_commit(true);
    commit_time_ = MonotonicNow();
    const absl::Status status = Send();
    if (absl::IsUnavailable(status) && !has_key_) {
      return Annotate(status, "the task may or may not have counted, and has no key to tell by");
    }
    BF_RETURN_IF_ERROR(status);
  }
  return *outcome_;
}

absl::Status Upload::Send() {
  Packet packet = PackInSpare(std::exchange(request_, {}));
  bytes_ += packet->size();
  request_bytes_ = 0;
  packets_.Append(std::move(packet));
  absl::Status status =
      connection_->Retry([this](const Channel& channel) { return Attempt(channel); },
                         [this] { return MayRepeat(); }, route_);
  if (absl::IsUnavailable(status) && !packets_.complete().ok()) {
    status = Annotate(status, "the task must be sent again, but could not be kept (",
                      packets_.complete().message(),
                      "); set TMPDIR to a folder on a disk with room, and run it again");
  }
  if (answered() || !status.ok()) packets_ = ReplayBuffer(0);  // Nothing more will be sent.
  return status;
}

absl::Status Upload::Attempt(const Channel& channel) {
  if (!call_) {
    call_ = channel.Start("Fill", connection_->wait());
    written_ = 0;
  }
  bool open = true;
  for (; open && written_ < packets_.size(); ++written_) {
    const bool last = commit_time_ && written_ + 1 == packets_.size();
    const absl::StatusOr<Packet> packet = packets_.Get(written_);
    if (!packet.ok()) {
      call_.reset();
      return absl::UnavailableError("the connection broke");
    }
    open = call_->Write(*packet, last) && !last;
  }
  if (open) return absl::OkStatus();
  v1::FillResponse answer;
  BF_RETURN_IF_ERROR(std::exchange(call_, std::nullopt)->FinishWith(answer));
  outcome_ = answer.duplicate() ? Outcome::kDuplicate : Outcome::kCounted;
  return absl::OkStatus();
}

bool Upload::MayRepeat() const {
  // Without a key, only the nonce keeps a task whose answer was lost from counting twice.
  const bool recognised =
      has_key_ || !commit_time_ || MonotonicNow() - *commit_time_ < kNonceLifetime / 2;
  return recognised && packets_.complete().ok();
}

}  // namespace binfleet
