#include "server/coordinator/query/read_stream.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "core/remainder.h"
#include "core/status.h"
#include "proto/cell_encoder.h"
#include "proto/selection_codec.h"
#include "proto/spec_codec.h"
#include "server/coordinator/query/window_query.h"
#include "server/protocol/tile_lists.h"

namespace binfleet {
namespace {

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
  for (size_t i = 0; i < book.size(); ++i) sums.push_back({{{book.histogram(i).name}}});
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

// Streams one result.
class ResultReader {
 public:
  ResultReader(const PinnedRead& reading, const Terms& terms, Plan plan,
               const Sink<v1::ReadResponse>& sink)
      : reading_(reading),
        terms_(terms),
        plan_(std::move(plan)),
        layout_(*plan_.result.layout),
        sink_(sink),
        encoder_(layout_.storage(), batches_) {}

  absl::Status Read() {
    v1::ReadResponse response;
    response.mutable_header()->set_histogram(terms_[0].selection.histogram);
    *response.mutable_header()->mutable_spec() = ToProto(layout_.spec());
    BF_RETURN_IF_ERROR(sink_(response));
    if (layout_.grows()) BF_RETURN_IF_ERROR(SendBlocks(plan_.result.blocks, batches_));
    BF_RETURN_IF_ERROR(IsWholeAndSharded() ? ReadTiles() : ReadWindows());
    return encoder_.Flush();
  }

 private:
  // Then each tile has one owner, and there is nothing to sum.
  bool IsWholeAndSharded() const {
    const Term& term = terms_[0];
    const HistogramState& histogram = reading_.histogram(term);
    return terms_.size() == 1 && term.factor == 1 && !term.remove &&
           term.selection.indices.empty() &&
           layout_.axes().size() == histogram.layout->axes().size() &&
           histogram.placement == Placement::kSharded && AreDisjoint(reading_.cut(term).holders);
  }

  absl::Status Send(v1::Batch batch) const {
    BF_RETURN_IF_ERROR(reading_.CheckHold());
    v1::ReadResponse response;
    batch.set_histogram(terms_[0].selection.histogram);
    *response.mutable_batch() = std::move(batch);
    return sink_(response);
  }

  absl::Status ReadWindows() {
    std::optional<Plan> gross_plan = PlanGrossSum(plan_);
    std::optional<WindowQuery> gross;
    if (gross_plan) gross.emplace(reading_, std::span(&terms_, 1), std::array{&*gross_plan});
    const WindowQuery query(reading_, {&terms_, 1}, std::array{&plan_});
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
    for (const Cut::Holder& holder : reading_.cut(terms_[0]).holders) {
      const std::vector<uint64_t> tiles = holder.tiles.Sorted();
      for (const auto piece : IntoPieces(tiles, layout_, kPieceBytes)) {
        BF_RETURN_IF_ERROR(ReadPiece(holder.worker, piece));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadPiece(WorkerId owner, std::span<const uint64_t> tiles) {
    BF_RETURN_IF_ERROR(reading_.FetchTiles(reading_.histogram(terms_[0]), owner, tiles, piece_));
    const std::vector<uint64_t>& numbers = reading_.cut(terms_[0]).blocks.numbers;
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

  const PinnedRead& reading_;
  const Terms& terms_;
  Plan plan_;
  const Layout& layout_;
  const Sink<v1::ReadResponse>& sink_;
  const BatchSink batches_ = [this](v1::Batch batch) { return Send(std::move(batch)); };
  CellEncoder encoder_;
  std::vector<Word> piece_;
};

}  // namespace

absl::Status ReadBook(BookState& book, const v1::ReadRequest& request, const ReadContext& context,
                      const Sink<v1::ReadResponse>& sink) {
  BF_ASSIGN_OR_RETURN(const std::vector<Terms> sums, SumsOf(book, request));
  BF_ASSIGN_OR_RETURN(std::unique_ptr<PinnedRead> reading, PinnedRead::Open(book, sums, context));
  for (const Terms& terms : sums) {
    BF_ASSIGN_OR_RETURN(Plan plan, PlanSum(terms, reading->Shapes(terms)));
    BF_RETURN_IF_ERROR(ResultReader(*reading, terms, std::move(plan), sink).Read());
  }
  const size_t ledger_size = reading->cut().ledger_size;
  reading.reset();
  if (!request.with_tasks()) return absl::OkStatus();
  return ReadLedger(book, ledger_size, request.entries(), [&sink](const v1::TaskKeys& keys) {
    v1::ReadResponse response;
    *response.mutable_tasks() = keys;
    return sink(response);
  });
}

absl::Status ReadLedger(const BookState& book, size_t size, bool entries,
                        const Sink<v1::TaskKeys>& sink) {
  BookLedger::Cursor cursor = {.end = size, .entries = entries};
  while (cursor.next < size) BF_RETURN_IF_ERROR(sink(book.ListLedger(cursor)));
  return absl::OkStatus();
}

}  // namespace binfleet
