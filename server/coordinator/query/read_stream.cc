#include "server/coordinator/query/read_stream.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "core/remainder.h"
#include "core/status.h"
#include "core/tile_lists.h"
#include "proto/cell_encoder.h"
#include "proto/column_codec.h"
#include "proto/selection_codec.h"
#include "proto/spec_codec.h"
#include "server/coordinator/query/window_query.h"

namespace binfleet {
namespace {

using ResponseSink = std::function<absl::Status(const v1::ReadResponse&)>;

// Of tiles, in one call to their owner.
constexpr size_t kPieceBytes = size_t{32} << 20;

absl::StatusOr<std::vector<Terms>> SumsOf(BookState& book, const v1::ReadRequest& request) {
  std::vector<Terms> sums;
  for (const v1::Selection& message : request.selections()) {
    BF_ASSIGN_OR_RETURN(Selection selection, FromProto(message));
    sums.push_back({{std::move(selection)}});
  }
  for (const v1::Terms& message : request.sums()) {
    BF_ASSIGN_OR_RETURN(sums.emplace_back(), FromProto(message));
  }
  if (!sums.empty()) return sums;
  const SchemaPtr schema = book.schema();
  for (const HistogramPtr& histogram : schema->histograms()) sums.push_back({{{histogram->name}}});
  return sums;
}

// A tile lies on two workers while a drain moves it, and after one that was cut short.
bool AreDisjoint(const std::vector<Cut::Holder>& holders) {
  TileSet seen;
  for (const Cut::Holder& holder : holders) {
    if (holder.tiles.Overlaps(seen)) return false;
    seen.Merge(holder.tiles);
  }
  return true;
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
  ResultReader(const PinnedRead& read, const Terms& terms, Plan plan, const ResponseSink& sink)
      : read_(read),
        terms_(terms),
        plan_(std::move(plan)),
        layout_(*plan_.result.layout),
        sink_(sink),
        encoder_(layout_.storage(), batches_) {}

  absl::Status Read(size_t max_message_bytes) {
    BF_RETURN_IF_ERROR(
        SendHeader(terms_[0].selection.histogram, layout_, max_message_bytes, sink_));
    if (layout_.grows()) BF_RETURN_IF_ERROR(SendBlocks(plan_.result.blocks, batches_));
    BF_RETURN_IF_ERROR(CanCopyTiles() ? ReadTiles() : ReadWindows());
    return encoder_.Flush();
  }

 private:
  // Whether the result is a histogram as it is stored, with one owner for each tile.
  bool CanCopyTiles() const {
    const Term& term = terms_[0];
    const HistogramState& histogram = read_.histogram(term);
    return terms_.size() == 1 && term.factor == 1 && !term.remove &&
           term.selection.indices.empty() &&
           layout_.axes().size() == histogram.layout->axes().size() &&
           histogram.placement == Placement::kSharded && AreDisjoint(read_.source(term).holders);
  }

  absl::Status Send(v1::Batch batch) const {
    v1::ReadResponse response;
    batch.set_histogram(terms_[0].selection.histogram);
    *response.mutable_batch() = std::move(batch);
    return sink_(response);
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

  absl::Status ReadTiles() {
    for (const Cut::Holder& holder : read_.source(terms_[0]).holders) {
      const std::vector<uint64_t> tiles = holder.tiles.Sorted();
      for (const auto piece : IntoPieces(tiles, layout_, kPieceBytes)) {
        BF_RETURN_IF_ERROR(ReadPiece(holder.worker, piece));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadPiece(WorkerId owner, std::span<const uint64_t> tiles) {
    BF_RETURN_IF_ERROR(read_.FetchTiles(read_.histogram(terms_[0]), owner, tiles, piece_));
    const std::vector<uint64_t>& numbers = read_.source(terms_[0]).numbers;
    for (size_t i = 0; i < tiles.size(); ++i) {
      BF_RETURN_IF_ERROR(
          EncodeTile(tiles[i], numbers,
                     std::span(piece_).subspan(i * layout_.tile_words(), layout_.tile_words())));
    }
    return absl::OkStatus();
  }

  // The result numbers the committed blocks without gaps.
  absl::Status EncodeTile(uint64_t tile, const std::vector<uint64_t>& numbers,
                          std::span<const Word> words) {
    const uint64_t cells = layout_.cells_per_block();
    const uint64_t begin = tile << layout_.tile_shift();
    const uint64_t end = begin + layout_.tile_cells();
    for (auto block = std::ranges::lower_bound(numbers, begin / cells);
         block != numbers.end() && *block * cells < end; ++block) {
      const uint64_t from = std::max(begin, *block * cells);
      const uint64_t to = std::min(end, (*block + 1) * cells);
      BF_RETURN_IF_ERROR(encoder_.Add((block - numbers.begin()) * cells + from % cells,
                                      words.subspan((from - begin) * layout_.cell_words(),
                                                    (to - from) * layout_.cell_words())));
    }
    return absl::OkStatus();
  }

  const PinnedRead& read_;
  const Terms& terms_;
  Plan plan_;
  const Layout& layout_;
  const ResponseSink& sink_;
  const BatchSink batches_ = [this](v1::Batch batch) { return Send(std::move(batch)); };
  CellEncoder encoder_;
  std::vector<Word> piece_;
};

// Returns the start of the cut's ledger.
absl::StatusOr<BookLedger::Cursor> ReadHistograms(BookState& book, const v1::ReadRequest& request,
                                                  const ReadContext& context,
                                                  ReadScheduler::Ticket& ticket,
                                                  const ReadOutput& output) {
  BF_ASSIGN_OR_RETURN(const std::vector<Terms> sums, SumsOf(book, request));
  BF_ASSIGN_OR_RETURN(const auto read, PinnedRead::Open(book, sums, context, ticket));
  if (!request.selections().empty() || !request.sums().empty()) {
    BF_RETURN_IF_ERROR(read->cut().CheckNotReplaced(request.book().revision()));
  }
  // All plans come first, since a read can wait for memory only before it has sent anything.
  std::vector<Plan> plans;
  uint64_t largest = 0;
  for (const Terms& terms : sums) {
    BF_RETURN_IF_ERROR(context.check());
    BF_ASSIGN_OR_RETURN(Plan plan, PlanSum(terms, read->Shapes(terms)));
    largest =
        std::max(largest, WindowQueryBytes(*read, terms, plans.emplace_back(std::move(plan))));
  }
  BF_RETURN_IF_ERROR(read->ReserveMemory(ticket, largest));
  const CancelCheck check = [&] {
    BF_RETURN_IF_ERROR(read->CheckPin());
    return context.check();
  };
  const ResponseSink sink = [&](const v1::ReadResponse& response) {
    BF_RETURN_IF_ERROR(check());
    const bool may_wait = !read->cut().pin->HoldsBackChanges() && !ticket.others_wait();
    return output.send(response, may_wait, check);
  };
  for (size_t i = 0; i < sums.size(); ++i) {
    ResultReader reader(*read, sums[i], std::move(plans[i]), sink);
    BF_RETURN_IF_ERROR(reader.Read(output.max_message_bytes));
  }
  return read->cut().ledger;
}

}  // namespace

absl::Status ReadBook(std::span<const BookPtr> books, const v1::ReadRequest& request,
                      const ReadContext& context, ReadScheduler::Ticket& ticket,
                      const ReadOutput& output) {
  BookState& book = *books[0];
  BF_ASSIGN_OR_RETURN(BookLedger::Cursor cursor,
                      ReadHistograms(book, request, context, ticket, output));
  cursor.entries = request.entries();
  while (request.with_tasks() && cursor.next < cursor.end) {
    v1::ReadResponse response;
    *response.mutable_tasks() = BookState::Locked(book)->ledger.ListNext(cursor);
    BF_RETURN_IF_ERROR(output.send(response, !ticket.others_wait(), context.check));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
