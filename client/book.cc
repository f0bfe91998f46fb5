#include "client/book.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/functional/function_ref.h"
#include "client/book_calls.h"
#include "client/book_description.h"
#include "client/connection.h"
#include "client/program_fingerprint.h"
#include "core/status.h"
#include "proto/ledger_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

TaskOptions WithFingerprint(TaskOptions options) {
  if (options.fingerprint == 0) options.fingerprint = ProgramFingerprint();
  return options;
}

// Streams the ledger. `restart` comes before each attempt.
absl::Status ListLedger(const Connection& connection, const BookRef& book,
                        v1::ListTasksRequest request, absl::FunctionRef<void()> restart,
                        absl::FunctionRef<absl::Status(const v1::TaskKeys&)> add) {
  *request.mutable_book() = ToProto(book);
  return connection.Retry([&](const Channel& channel) {
    restart();
    Call call = channel.Send("ListTasks", request, connection.wait());
    for (v1::TaskKeys message; call.Read(message);) BF_RETURN_IF_ERROR(add(message));
    return call.Finish();
  });
}

}  // namespace

const BookRef& Book::ref() const { return description_->ref; }

const std::vector<Booking>& Book::histograms() const { return description_->histograms; }

absl::StatusOr<std::shared_ptr<const Layout>> Book::FindLayout(const std::string& histogram) const {
  return description_->FindLayout(histogram);
}

absl::StatusOr<Book> Book::Reopen() const {
  v1::GetBookRequest request;
  *request.mutable_book() = ToProto(BookRef{ref().name, ref().id, ref().generation});
  BF_ASSIGN_OR_RETURN(auto description, AskForDescription(connection_, "GetBook", request));
  return Book(connection_, std::move(description));
}

absl::StatusOr<BookSummary> Book::Summarize() const {
  v1::GetBookRequest request;
  *request.mutable_book() = ToProto(ref());
  v1::BookSummary answer;
  BF_RETURN_IF_ERROR(connection_->Unary("GetBookSummary", request, answer));
  return FromProto(answer);
}

Task Book::NewTask(const std::optional<TaskKey>& key, const TaskOptions& options) const {
  return {connection_, description_, key, key ? WithFingerprint(options) : options};
}

Task Book::NewRestoreTask(bool last) const {
  return {connection_, description_, std::nullopt, {}, last ? Restore::kLast : Restore::kPart};
}

absl::StatusOr<bool> Book::IsCounted(const TaskKey& key, const TaskOptions& options,
                                     std::span<const std::string> histograms) const {
  BF_RETURN_IF_ERROR(CheckText("a task's name", key.name));
  v1::FindTaskRequest request;
  *request.mutable_book() = ToProto(ref());
  *request.mutable_key() = ToProto(key);
  *request.mutable_options() = ToProto(WithFingerprint(options));
  request.mutable_histograms()->Add(histograms.begin(), histograms.end());
  v1::FindTaskResponse answer;
  BF_RETURN_IF_ERROR(connection_->Unary("FindTask", request, answer));
  return answer.counted();
}

absl::StatusOr<std::vector<TaskKey>> Book::ListTasks(bool complete_only) const {
  v1::ListTasksRequest request;
  request.set_complete_only(complete_only);
  std::vector<TaskKey> keys;
  const auto add = [&](const v1::TaskKeys& message) {
    for (const v1::TaskKey& key : message.keys()) keys.push_back(FromProto(key));
    return absl::OkStatus();
  };
  const auto restart = [&] { keys.clear(); };
  BF_RETURN_IF_ERROR(ListLedger(*connection_, ref(), request, restart, add));
  return keys;
}

absl::StatusOr<std::vector<LedgerEntry>> Book::ListEntries() const {
  v1::ListTasksRequest request;
  request.set_entries(true);
  std::vector<LedgerEntry> entries;
  LedgerTables declared;
  const auto add = [&](const v1::TaskKeys& message) {
    BF_ASSIGN_OR_RETURN(std::vector<LedgerEntry> more, FromProto(message.ledger(), declared));
    std::ranges::move(more, std::back_inserter(entries));
    return absl::OkStatus();
  };
  const auto restart = [&] {
    entries.clear();
    declared = {};
  };
  BF_RETURN_IF_ERROR(ListLedger(*connection_, ref(), request, restart, add));
  return entries;
}

}  // namespace binfleet
