#include "client/book.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/functional/function_ref.h"
#include "client/book_description.h"
#include "client/connection.h"
#include "client/program_fingerprint.h"
#include "core/plan.h"
#include "core/stable_hash.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/ledger_codec.h"
#include "proto/selection_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

// Streams the ledger. `restart` comes before each attempt.
absl::Status ListLedger(const Connection& connection, const BookRef& book, bool entries,
                        absl::FunctionRef<void()> restart,
                        absl::FunctionRef<absl::Status(const v1::TaskKeys&)> add) {
  v1::ListTasksRequest request;
  *request.mutable_book() = ToProto(book);
  request.set_entries(entries);
  return connection.Retry([&] {
    restart();
    Call call = connection.channel().Send("ListTasks", request, connection.wait());
    for (v1::TaskKeys message; call.Read(message);) BF_RETURN_IF_ERROR(add(message));
    return call.Finish();
  });
}

// Checks the messages of a read, and passes them on.
class ReadDecoder {
 public:
  explicit ReadDecoder(ReadSink& sink) : sink_(sink) {}

  absl::Status Decode(const v1::ReadResponse& message) {
    if (message.has_header()) return Begin(message.header());
    if (message.has_tasks()) return AddLedger(message.tasks());
    if (layout_ == nullptr) return Malformed();
    const v1::Batch& batch = message.batch();
    std::vector<BlockLabels> blocks;
    for (const v1::Block& block : batch.new_blocks()) {
      BF_ASSIGN_OR_RETURN(blocks.emplace_back(), FromProto(block, *layout_));
    }
    if (!blocks.empty()) BF_RETURN_IF_ERROR(AddBlocks(blocks));
    if (batch.has_dense()) {
      const std::string& cells = batch.dense().cells();
      return AddCells({{batch.dense().first(), cells.size() / layout_->cell_bytes()}}, cells);
    }
    if (!batch.has_sparse()) return absl::OkStatus();
    std::vector<Run> runs;
    for (const uint64_t index : ViewAs<uint64_t>(batch.sparse().indices().data())) {
      runs.push_back({index, 1});
    }
    return AddCells(runs, batch.sparse().cells());
  }

 private:
  static absl::Status Malformed() { return absl::InternalError("the fleet's answer is malformed"); }

  absl::Status AddLedger(const v1::TaskKeys& message) {
    BF_ASSIGN_OR_RETURN(const auto entries, FromProto(message.ledger(), declared_));
    BF_RETURN_IF_ERROR(sink_.OnLedger(entries));
    std::vector<TaskKey> keys;
    for (int i = 0; i < message.ledger().entries_size(); ++i) {
      if (message.ledger().entries(i).listed()) keys.push_back(entries[i].key);
    }
    return sink_.OnTasks(keys);
  }

  absl::Status Begin(const v1::ReadResponse::Header& header) {
    BF_ASSIGN_OR_RETURN(layout_, LayoutFromProto(header.spec()));
    cells_ = 0;
    BF_RETURN_IF_ERROR(sink_.OnHistogram(header.histogram(), layout_));
    return layout_->grows() ? absl::OkStatus() : AddBlocks({BlockLabels()});
  }

  absl::Status AddBlocks(const std::vector<BlockLabels>& blocks) {
    cells_ += blocks.size() * layout_->cells_per_block();
    return sink_.OnBlocks(blocks);
  }

  absl::Status AddCells(const std::vector<Run>& runs, const std::string& bytes) {
    uint64_t count = 0;
    for (const Run& run : runs) {
      if (run.first > cells_ || run.count > cells_ - run.first) return Malformed();
      count += run.count;
    }
    if (count * layout_->cell_bytes() != bytes.size()) return Malformed();
    return sink_.OnCells({runs, ViewAs<Word>(bytes)});
  }

  ReadSink& sink_;
  LedgerTables declared_;
  std::shared_ptr<const Layout> layout_;
  uint64_t cells_ = 0;
};

// Makes one attempt. Sets `began` once the sink has been called.
absl::Status ReadOnce(const Connection& connection, const v1::ReadRequest& request, ReadSink& sink,
                      bool& began) {
  Call call = connection.channel().Send("Read", request, connection.wait());
  ReadDecoder decoder(sink);
  for (v1::ReadResponse message; call.Read(message);) {
    began = true;
    BF_RETURN_IF_ERROR(decoder.Decode(message));
  }
  return call.Finish();
}

// Keeps the latest result, so a read into it can start again.
class Collector : public ReadSink {
 public:
  explicit Collector(std::vector<size_t> order) : order_(std::move(order)) {}

  absl::Status OnHistogram(const std::string& /*name*/,
                           std::shared_ptr<const Layout> layout) override {
    builder_ = absl::UnknownError("");  // Frees an earlier attempt's cells first.
    builder_ = HistogramBuilder::Create(std::move(layout), order_);
    return builder_.status();
  }
  absl::Status OnBlocks(std::span<const BlockLabels> blocks) override {
    return builder_->AddBlocks(blocks);
  }
  absl::Status OnCells(const Sums& cells) override {
    builder_->SetCells(cells);
    return absl::OkStatus();
  }

  absl::StatusOr<Histogram> Finish() {
    BF_RETURN_IF_ERROR(builder_.status());
    return std::move(*builder_).Finish();
  }

 private:
  const std::vector<size_t> order_;
  absl::StatusOr<HistogramBuilder> builder_ = absl::InternalError("the fleet sent no result");
};

}  // namespace

const BookRef& Book::ref() const { return description_->ref; }

const std::vector<Booking>& Book::histograms() const { return description_->histograms; }

absl::StatusOr<std::shared_ptr<const Layout>> Book::FindLayout(const std::string& histogram) const {
  return description_->FindLayout(histogram);
}

TaskOptions Book::WithFingerprint(TaskOptions options) const {
  if (options.fingerprint != 0) return options;
  options.fingerprint = ProgramFingerprint();
  // The same program may fill more in a book that has gained histograms by a merge.
  for (const auto& [name, layout] : description_->layouts) {
    options.fingerprint = StableHash(name, options.fingerprint);
  }
  return options;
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

absl::StatusOr<std::vector<TaskKey>> Book::ListTasks() const {
  std::vector<TaskKey> keys;
  const auto add = [&](const v1::TaskKeys& message) {
    for (const v1::TaskKey& key : message.keys()) keys.push_back(FromProto(key));
    return absl::OkStatus();
  };
  const auto restart = [&] { keys.clear(); };
  BF_RETURN_IF_ERROR(ListLedger(*connection_, ref(), /*entries=*/false, restart, add));
  return keys;
}

absl::StatusOr<std::vector<LedgerEntry>> Book::ListEntries() const {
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
  BF_RETURN_IF_ERROR(ListLedger(*connection_, ref(), /*entries=*/true, restart, add));
  return entries;
}

absl::StatusOr<Histogram> Book::Read(const Selection& selection) const {
  return ReadSum({{selection}});
}

absl::StatusOr<Histogram> Book::ReadSum(const Terms& terms) const {
  v1::ReadRequest request;
  *request.mutable_book() = ToProto(ref());
  BF_ASSIGN_OR_RETURN(*request.add_sums(), ToProto(terms));
  Collector collector(terms.empty() ? std::vector<size_t>() : ResultOrder(terms[0].selection));
  bool began = false;
  BF_RETURN_IF_ERROR(
      connection_->Retry([&] { return ReadOnce(*connection_, request, collector, began); }));
  return collector.Finish();
}

absl::StatusOr<double> Book::PoissonNll(const Terms& observed, const Terms& expected,
                                        bool flow) const {
  v1::PoissonNllRequest request;
  *request.mutable_book() = ToProto(ref());
  BF_ASSIGN_OR_RETURN(*request.mutable_observed(), ToProto(observed));
  BF_ASSIGN_OR_RETURN(*request.mutable_expected(), ToProto(expected));
  request.set_flow(flow);
  v1::PoissonNllResponse answer;
  BF_RETURN_IF_ERROR(connection_->Unary("PoissonNll", request, answer));
  return answer.value();
}

absl::Status Book::Read(const std::vector<Selection>& selections, bool with_tasks,
                        ReadSink& sink) const {
  v1::ReadRequest request;
  *request.mutable_book() = ToProto(ref());
  for (const Selection& selection : selections) {
    BF_ASSIGN_OR_RETURN(*request.add_selections(), ToProto(selection));
  }
  request.set_with_tasks(with_tasks);
  request.set_entries(true);
  bool began = false;
  return connection_->Retry([&] { return ReadOnce(*connection_, request, sink, began); },
                            [&] { return !began; });
}

}  // namespace binfleet
