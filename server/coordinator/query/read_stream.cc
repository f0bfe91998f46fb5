#include "server/coordinator/query/read_stream.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/remainder.h"
#include "core/status.h"
#include "proto/cell_encoder.h"
#include "proto/column_codec.h"
#include "proto/selection_codec.h"
#include "proto/spec_codec.h"
#include "server/coordinator/query/small_results.h"
#include "server/coordinator/query/sparse_query.h"
#include "server/coordinator/query/stored_copy.h"
#include "server/coordinator/query/window_query.h"

namespace binfleet {
namespace {

using ResponseSink = std::function<absl::Status(const v1::ReadResponse&)>;

absl::StatusOr<std::vector<Terms>> SumsOf(const v1::ReadRequest& request) {
  std::vector<Terms> sums;
  for (const v1::Selection& message : request.selections()) {
    BF_ASSIGN_OR_RETURN(Selection selection, FromProto(message));
    sums.push_back({{std::move(selection)}});
  }
  for (const v1::Terms& message : request.sums()) {
    BF_ASSIGN_OR_RETURN(sums.emplace_back(), FromProto(message));
  }
  return sums;
}

// Sends the header, and after it the growing axes' labels if they would make it too large.
absl::Status SendHeader(const std::string& name, const Layout& layout, size_t max_bytes,
                        const ResponseSink& send) {
  v1::ReadResponse response;
  v1::ReadResponse::Header& header = *response.mutable_header();
  header.set_histogram(name);
  *header.mutable_spec() = ToProto(layout.spec());
  if (!layout.grows() || response.ByteSizeLong() <= max_bytes) return send(response);
  Spec bare = layout.spec();
  for (const size_t axis : layout.growing_axes()) bare.axes[axis].labels = {};
  *header.mutable_spec() = ToProto(bare);
  header.set_labels_follow(true);
  BF_RETURN_IF_ERROR(send(response));
  for (const size_t axis : layout.growing_axes()) {
    const std::vector<Label>& labels = layout.axes()[axis].labels;
    for (size_t next = 0; next < labels.size();) {
      response.Clear();
      v1::ReadResponse::Labels& part = *response.mutable_labels();
      part.set_axis(axis);
      for (size_t bytes = 0; next < labels.size() && bytes < kBatchBytes; ++next) {
        const auto* text = std::get_if<std::string>(&labels[next]);
        text != nullptr ? part.add_texts(*text)
                        : part.add_integers(std::get<int64_t>(labels[next]));
        bytes += sizeof(Label) + (text != nullptr ? text->size() : 0);
      }
      BF_RETURN_IF_ERROR(send(response));
    }
  }
  return absl::OkStatus();
}

// Streams one result.
class ResultReader {
 public:
  ResultReader(const PinnedRead& read, const Terms& terms, Plan& plan, const ResponseSink& sink)
      : read_(read),
        terms_(terms),
        plan_(plan),
        layout_(*plan_.result.layout),
        sink_(sink),
        name_(StoredTerms(terms)[0]->selection.histogram),
        encoder_(layout_.storage(), batches_) {}

  absl::Status SendAxes(size_t max_message_bytes) const {
    return SendHeader(name_, layout_, max_message_bytes, sink_);
  }

  // `fetched` has all the cells, Reduced, if that is given.
  absl::Status SendCells(std::optional<std::vector<Word>> fetched) {
    if (layout_.grows()) BF_RETURN_IF_ERROR(SendBlocks(plan_.result.blocks, batches_));
    if (fetched) {
      BF_RETURN_IF_ERROR(encoder_.Add(0, RoundCells(CellFormat::Reduced(plan_.storage), *fetched)));
    } else if (IsAsStored()) {
      BF_RETURN_IF_ERROR(CopyStoredCells(read_, read_.source(terms_[0]), encoder_));
    } else {
      BF_ASSIGN_OR_RETURN(const bool done, ReadFilledCells());
      if (!done) BF_RETURN_IF_ERROR(ReadWindows());
    }
    return encoder_.Flush();
  }

 private:
  // Whether the result is a histogram of the first book as it is stored, with one owner for each
  // cell.
  bool IsAsStored() const {
    const Term& term = terms_[0];
    if (terms_.size() > 1 || term.factor != 1 || term.remove || !term.selection.indices.empty() ||
        term.selection.operation != nullptr || term.selection.book != 0) {
      return false;
    }
    const TermSource& source = read_.source(term);
    return layout_.axes().size() == source.histogram->layout->axes().size() &&
           source.histogram->placement == Placement::kSharded && !source.shape.has_partial_cells;
  }

  absl::Status Send(v1::Batch batch) const {
    v1::ReadResponse response;
    batch.set_histogram(name_);
    *response.mutable_batch() = std::move(batch);
    return sink_(response);
  }

  // Returns false if windows serve better.
  absl::StatusOr<bool> ReadFilledCells() {
    if (!IsMostlyEmpty(plan_)) return false;
    return NewSparseQuery(read_, {&terms_, 1})
        .Read(plan_, std::bind_front(&CellEncoder::AddSingles, &encoder_));
  }

  absl::Status ReadWindows() {
    std::optional<Plan> gross_plan = PlanGrossSum(plan_);
    std::optional<WindowQuery> gross;
    if (gross_plan) gross.emplace(read_, std::span(&terms_, 1), std::array{&*gross_plan});
    const WindowQuery query(read_, {&terms_, 1}, std::array{&plan_});
    BF_ASSIGN_OR_RETURN(const std::vector<Window> windows, query.Windows(kWindowCells));
    for (const Window& window : windows) {
      BF_ASSIGN_OR_RETURN(std::vector<Word> words, query.Fetch(0, window));
      const std::span<Word> cells = RoundCells(CellFormat::Reduced(layout_.storage()), words);
      if (gross) {
        BF_RETURN_IF_ERROR(
            ClampRemainder(layout_.spec(), cells, [&] { return gross->Fetch(0, window); }));
      }
      BF_RETURN_IF_ERROR(encoder_.Add(window.cells.first, cells));
    }
    return absl::OkStatus();
  }

  const PinnedRead& read_;
  const Terms& terms_;
  Plan& plan_;
  const Layout& layout_;
  const ResponseSink& sink_;
  const std::string name_;
  const BatchSink batches_ = [this](v1::Batch batch) { return Send(std::move(batch)); };
  CellEncoder encoder_;
};

// Returns the start of the cut's ledger.
absl::StatusOr<BookLedger::Cursor> ReadHistograms(std::span<const BookPtr> books,
                                                  const v1::ReadRequest& request,
                                                  const ReadContext& context,
                                                  ReadScheduler::Ticket& ticket,
                                                  const ReadOutput& output) {
  BF_ASSIGN_OR_RETURN(std::vector<Terms> sums, SumsOf(request));
  const ReadScope scope = request.axes_only() ? ReadScope::kAxesOnly : ReadScope::kSelectedLabels;
  BF_ASSIGN_OR_RETURN(const auto read, PinnedRead::Open(WithRevisions(books, request), sums,
                                                        context, ticket, scope));
  // All plans come first, since a read can wait for memory only before it has sent anything.
  std::vector<Plan> plans;
  uint64_t largest = 0;
  for (const Terms& terms : sums) {
    BF_RETURN_IF_ERROR(context.check());
    BF_ASSIGN_OR_RETURN(plans.emplace_back(), PlanSum(terms, read->Shapes(terms)));
    largest = std::max(largest, WindowQueryBytes(*read, {&terms, 1}, plans.back()));
  }
  if (!request.axes_only())
    BF_RETURN_IF_ERROR(read->ReserveMemory(ticket, largest + SmallResults::Bytes(plans)));
  const CancelCheck check = [&] {
    BF_RETURN_IF_ERROR(read->CheckPin());
    return context.check();
  };
  const ResponseSink sink = [&](const v1::ReadResponse& response) {
    BF_RETURN_IF_ERROR(check());
    const bool may_wait = !read->HoldsBackChanges() && !ticket.others_wait();
    return output.send(response, may_wait, check);
  };
  SmallResults small(*read, sums, plans);
  for (size_t i = 0; i < sums.size(); ++i) {
    ResultReader reader(*read, sums[i], plans[i], sink);
    BF_RETURN_IF_ERROR(reader.SendAxes(output.max_message_bytes));
    if (request.axes_only()) continue;
    std::optional<std::vector<Word>> fetched;
    if (small.Has(i)) {
      BF_ASSIGN_OR_RETURN(fetched, small.Take(i));
    }
    BF_RETURN_IF_ERROR(reader.SendCells(std::move(fetched)));
  }
  return read->cut().ledger;
}

}  // namespace

absl::Status ReadBook(std::span<const BookPtr> books, const v1::ReadRequest& request,
                      const ReadContext& context, ReadScheduler::Ticket& ticket,
                      const ReadOutput& output) {
  BookState& book = *books[0];
  BF_ASSIGN_OR_RETURN(BookLedger::Cursor cursor,
                      ReadHistograms(books, request, context, ticket, output));
  cursor.entries = request.entries();
  while (request.with_tasks() && cursor.next < cursor.end) {
    v1::ReadResponse response;
    *response.mutable_tasks() = BookState::Locked(book)->ledger.ListNext(cursor);
    BF_RETURN_IF_ERROR(output.send(response, !ticket.others_wait(), context.check));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
