// The reads of Book.
#include <string>
#include <utility>
#include <vector>

#include "client/book.h"
#include "client/connection.h"
#include "core/plan.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/ledger_codec.h"
#include "proto/selection_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

using NamedHistograms = std::vector<std::pair<std::string, Histogram>>;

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
    const auto indices = ViewAs<uint64_t>(batch.sparse().indices().data());
    runs_.resize(indices.size());
    for (size_t i = 0; i < indices.size(); ++i) runs_[i] = {indices[i], 1};
    return AddCells(runs_, batch.sparse().cells());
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
    if (blocks.size() > (UINT64_MAX - cells_) / layout_->cells_per_block()) return Malformed();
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
  std::vector<Run> runs_;  // Kept for its memory.
};

// Makes one attempt. Sets `began` once the sink has been called.
absl::Status ReadOnce(const Connection& connection, const Channel& channel,
                      const v1::ReadRequest& request, ReadSink& sink, bool& began) {
  Call call = channel.Send("Read", request, connection.wait());
  ReadDecoder decoder(sink);
  for (v1::ReadResponse message; call.Read(message);) {
    began = true;
    BF_RETURN_IF_ERROR(decoder.Decode(message));
  }
  return call.Finish();
}

absl::Status Stream(const Connection& connection, const v1::ReadRequest& request, ReadSink& sink) {
  bool began = false;
  return connection.Retry(
      [&](const Channel& channel) { return ReadOnce(connection, channel, request, sink, began); },
      [&] { return !began || sink.restarts(); });
}

// Puts the results of a read together in memory.
class Collector : public ReadSink {
 public:
  explicit Collector(std::vector<size_t> order) : order_(std::move(order)) {}

  absl::Status OnHistogram(const std::string& name, std::shared_ptr<const Layout> layout) override {
    BF_ASSIGN_OR_RETURN(HistogramBuilder builder,
                        HistogramBuilder::Create(std::move(layout), order_, bytes_));
    bytes_ += builder.bytes();
    builders_.emplace_back(name, std::move(builder));
    return absl::OkStatus();
  }
  absl::Status OnBlocks(std::span<const BlockLabels> blocks) override {
    return builders_.back().second.AddBlocks(blocks);
  }
  absl::Status OnCells(const Sums& cells) override {
    builders_.back().second.SetCells(cells);
    return absl::OkStatus();
  }

  NamedHistograms Finish() && {
    NamedHistograms results;
    for (auto& [name, builder] : builders_) results.emplace_back(name, std::move(builder).Finish());
    return results;
  }

 private:
  const std::vector<size_t> order_;
  std::vector<std::pair<std::string, HistogramBuilder>> builders_;
  uint64_t bytes_ = 0;
};

absl::StatusOr<NamedHistograms> Collect(const Connection& connection,
                                        const v1::ReadRequest& request,
                                        const std::vector<size_t>& order = {}) {
  NamedHistograms results;
  BF_RETURN_IF_ERROR(connection.Retry([&](const Channel& channel) -> absl::Status {
    Collector collector(order);
    bool began = false;
    BF_RETURN_IF_ERROR(ReadOnce(connection, channel, request, collector, began));
    results = std::move(collector).Finish();
    return absl::OkStatus();
  }));
  return results;
}

template <typename Request>
Request RequestTo(const Book& book, std::span<const Book> others = {}) {
  Request request;
  *request.mutable_book() = ToProto(book.ref());
  for (const Book& other : others) *request.add_other_books() = ToProto(other.ref());
  return request;
}

absl::Status NoResult() { return absl::InternalError("the fleet sent no result"); }

}  // namespace

absl::StatusOr<Histogram> Book::Read(const Selection& selection) const {
  return ReadSum({{selection}});
}

absl::StatusOr<Histogram> Book::ReadSum(const Terms& terms, std::span<const Book> others) const {
  auto request = RequestTo<v1::ReadRequest>(*this, others);
  BF_ASSIGN_OR_RETURN(*request.add_sums(), ToProto(terms));
  BF_ASSIGN_OR_RETURN(NamedHistograms results, Collect(*connection_, request, ResultOrder(terms)));
  if (results.empty()) return NoResult();
  return std::move(results[0].second);
}

absl::Status Book::StreamSum(const Terms& terms, ReadSink& sink,
                             std::span<const Book> others) const {
  auto request = RequestTo<v1::ReadRequest>(*this, others);
  BF_ASSIGN_OR_RETURN(*request.add_sums(), ToProto(terms));
  return Stream(*connection_, request, sink);
}

absl::StatusOr<Spec> Book::ReadSpec(const Terms& terms, std::span<const Book> others) const {
  auto request = RequestTo<v1::ReadRequest>(*this, others);
  BF_ASSIGN_OR_RETURN(*request.add_sums(), ToProto(terms));
  request.set_axes_only(true);
  v1::ReadResponse answer;
  BF_RETURN_IF_ERROR(connection_->Retry([&](const Channel& channel) {
    Call call = channel.Send("Read", request, connection_->wait());
    for (v1::ReadResponse message; call.Read(message);) answer = std::move(message);
    return call.Finish();
  }));
  if (!answer.has_header()) return NoResult();
  BF_ASSIGN_OR_RETURN(const auto layout, LayoutFromProto(answer.header().spec()));
  return InOrder(layout->spec(), ResultOrder(terms));
}

absl::StatusOr<NamedHistograms> Book::ReadAll() const {
  return Collect(*connection_, RequestTo<v1::ReadRequest>(*this));
}

absl::StatusOr<double> Book::PoissonNll(const Terms& observed, const Terms& expected, bool flow,
                                        std::span<const Book> others) const {
  auto request = RequestTo<v1::PoissonNllRequest>(*this, others);
  BF_ASSIGN_OR_RETURN(*request.mutable_observed(), ToProto(observed));
  BF_ASSIGN_OR_RETURN(*request.mutable_expected(), ToProto(expected));
  request.set_flow(flow);
  v1::PoissonNllResponse answer;
  BF_RETURN_IF_ERROR(connection_->Unary("PoissonNll", request, answer));
  return answer.value();
}

absl::Status Book::Read(const std::vector<Selection>& selections, bool with_tasks,
                        ReadSink& sink) const {
  auto request = RequestTo<v1::ReadRequest>(*this);
  for (const Selection& selection : selections) {
    BF_ASSIGN_OR_RETURN(*request.add_selections(), ToProto(selection));
  }
  request.set_with_tasks(with_tasks);
  request.set_entries(true);
  return Stream(*connection_, request, sink);
}

}  // namespace binfleet
