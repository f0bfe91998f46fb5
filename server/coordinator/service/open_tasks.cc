#include "server/coordinator/service/open_tasks.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

#include "core/bytes.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "proto/column_codec.h"
#include "proto/ledger_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

absl::StatusOr<TaskHeader> HeaderOf(const v1::Task& message) {
  if (!v1::Task::Restore_IsValid(message.restore())) return Invalid("unknown kind of restore");
  TaskHeader header = {.restore = message.restore()};
  if (message.has_key()) header.attempt = {FromProto(message.key()), FromProto(message.options())};
  if (message.nonce().empty()) return header;
  if (message.nonce().size() != sizeof(Nonce)) {
    return Invalid("a nonce has ", sizeof(Nonce), " bytes, not ", message.nonce().size());
  }
  const std::span<const uint64_t> halves = ViewAs<uint64_t>(message.nonce());
  header.nonce = {halves[0], halves[1]};
  return header;
}

absl::Status NoCommit() {
  return Invalid("the task ended without a commit, or with a malformed message; nothing counted");
}

}  // namespace

class Staging::Task {
 public:
  Task(Staging& staging, BookState& book, const TaskHeader& header)
      : staging_(staging), book_(book), header_(header) {
    const absl::MutexLock lock(&staging_.mutex_);
    staging_.open_.insert(serial_ = staging_.opened_++);
  }

  ~Task() {
    staging_.bytes_ -= bytes_;
    const absl::MutexLock lock(&staging_.mutex_);
    staging_.open_.erase(serial_);
  }

  absl::Status Add(const v1::Batch& batch) {
    BF_ASSIGN_OR_RETURN(HistogramState * histogram, book_.Find(batch.histogram()));
    const bool has_key = header_.attempt.has_value();
    BatchValidator& intake =
        intakes_.try_emplace(histogram->index, *histogram, *staging_.binner_, has_key)
            .first->second;
    const uint64_t before = intake.bytes();
    BF_RETURN_IF_ERROR(Annotate(intake.Add(batch), "histogram '", histogram->name, "'"));
    return Charge(intake.bytes() - before);
  }

  absl::Status Add(const v1::FillRequest& request) {
    message_bytes_ += request.ByteSizeLong();
    binned_rows_ += request.rows();
    for (const v1::Batch& batch : request.batches()) BF_RETURN_IF_ERROR(Add(batch));
    BF_ASSIGN_OR_RETURN(std::vector<LedgerEntry> entries, FromProto(request.ledger(), declared_));
    uint64_t bytes = request.has_ledger() ? request.ledger().SpaceUsedLong() : 0;
    for (const v1::TaskKey& key : request.keys()) {
      bytes += sizeof(LedgerEntry) + key.name().size();
      entries.push_back({FromProto(key)});
    }
    std::ranges::move(entries, std::back_inserter(carried_));
    return Charge(bytes);
  }

  absl::StatusOr<KeyStatus> Commit() {
    const Stopwatch stopwatch;
    for (const auto& [index, intake] : intakes_) {
      if (header_.restore != v1::Task::RESTORE_NONE) break;  // What was stored must open.
      BF_RETURN_IF_ERROR(
          Annotate(intake.precision().Check(), "histogram '", intake.histogram().name, "'"));
    }
    std::vector<BatchValidator*> intakes;
    intakes.reserve(intakes_.size());
    for (auto& [index, intake] : intakes_) intakes.push_back(&intake);
    BF_ASSIGN_OR_RETURN(const KeyStatus status, book_.Commit(header_, intakes, carried_));
    if (status == KeyStatus::kNew) NoteCounted(stopwatch.seconds());
    return status;
  }

 private:
  void NoteCounted(double commit_seconds) const {
    uint64_t rows = binned_rows_;
    for (const auto& [index, intake] : intakes_) rows += intake.event_rows();
    FillActivity& activity = staging_.activity_;
    activity.tasks.Add();
    activity.rows.Add(rows);
    activity.bytes.Add(message_bytes_);
    activity.commits.Add(commit_seconds);
  }

  absl::Status Charge(uint64_t bytes) {
    bytes_ += bytes;
    if ((staging_.bytes_ += bytes) <= staging_.byte_limit_) return absl::OkStatus();
    const std::string limit =
        absl::StrCat("the coordinator's --staging-limit of ", FormatBytes(staging_.byte_limit_));
    if (bytes_ <= staging_.byte_limit_) return absl::UnavailableError("open tasks fill " + limit);
    return absl::ResourceExhaustedError("the task is larger than " + limit + "; split it");
  }

  Staging& staging_;
  BookState& book_;
  const TaskHeader& header_;
  std::map<uint32_t, BatchValidator> intakes_;
  std::vector<LedgerEntry> carried_;
  FilledHistogramTable declared_;
  uint64_t bytes_ = 0;
  uint64_t message_bytes_ = 0;
  uint64_t binned_rows_ = 0;
  uint64_t serial_;
};

Staging::Staging(const BookCatalog& catalog, const Journal& journal, uint64_t byte_limit)
    : catalog_(catalog),
      journal_(journal),
      byte_limit_(byte_limit),
      binner_(cpu::OpenBackend({.threads = 1})) {}

absl::Status Staging::AwaitOpenTasks(const CancelCheck& wait) const {
  const absl::MutexLock lock(&mutex_);
  const auto ended = [this, opened = opened_] {
    mutex_.AssertReaderHeld();
    return open_.empty() || *open_.begin() >= opened;
  };
  while (!mutex_.AwaitWithTimeout(absl::Condition(&ended), kPollInterval)) {
    BF_RETURN_IF_ERROR(wait());
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::FillResponse> Staging::RunTask(v1::FillRequest request, const Client& client) {
  const absl::StatusOr<KeyStatus> status = Stage(std::move(request), client);
  if (!status.ok()) {
    activity_.failures.Add();
    return status.status();
  }
  if (*status != KeyStatus::kNew) activity_.duplicates.Add();
  v1::FillResponse answer;
  answer.set_duplicate(*status == KeyStatus::kDuplicate);
  return answer;
}

absl::StatusOr<KeyStatus> Staging::Stage(v1::FillRequest request, const Client& client) {
  if (closed_) return absl::UnavailableError("the coordinator is stopping");
  if (!request.has_task()) return Invalid("the first message of a fill needs its task");
  BF_ASSIGN_OR_RETURN(const TaskHeader header, HeaderOf(request.task()));
  BF_ASSIGN_OR_RETURN(const BookPtr book, catalog_.Find(request.task().book()));
  // This only saves the work. The commit looks again, for attempts that run at once.
  BF_ASSIGN_OR_RETURN(const KeyStatus status, book->Check(header));
  if (status != KeyStatus::kNew) return status;

  Task task(*this, *book, header);
  const CancelCheck while_open = book->WhileWhole(client.wait_for_room);
  while (true) {
    // Not reading on is what slows the client down.
    BF_RETURN_IF_ERROR(journal_.AwaitRoom(book->number(), while_open));
    BF_RETURN_IF_ERROR(task.Add(request));
    if (request.commit()) break;
    if (!client.receive(request)) return NoCommit();
    if (request.has_task()) return Invalid("only the first message of a fill has its task");
  }
  // Otherwise the client would take the answer to cover that message too.
  if (client.receive(request)) return Invalid("a message follows the commit; nothing counted");
  if (absl::IsCancelled(client.wait())) return NoCommit();  // That ends the messages too.
  return task.Commit();
}

}  // namespace binfleet
