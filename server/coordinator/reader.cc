#include "server/coordinator/reader.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/status.h"
#include "proto/cell_encoder.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

// Of scratch on each worker, and of the sum here.
constexpr size_t kPieceBytes = size_t{32} << 20;

struct Selected {
  const KeptHistogram* histogram;
  std::optional<std::vector<size_t>> keep;
};

absl::StatusOr<std::vector<Selected>> Select(KeptBook& book, const v1::ReadRequest& request) {
  std::vector<Selected> selected;
  for (const v1::Selection& selection : request.selections()) {
    BF_ASSIGN_OR_RETURN(const KeptHistogram* histogram, book.Find(selection.histogram()));
    selected.push_back({histogram});
    if (!selection.has_project()) continue;
    std::vector<size_t> keep(selection.project().axes().begin(), selection.project().axes().end());
    std::ranges::sort(keep);
    // Keeping every axis is no projection, and has no limit on its size.
    bool all = keep.size() == histogram->layout->axes().size();
    for (size_t i = 0; i < keep.size(); ++i) all = all && keep[i] == i;
    if (!all) selected.back().keep = std::move(keep);
  }
  for (size_t i = 0; request.selections().empty() && i < book.size(); ++i) {
    selected.push_back({&book.histogram(i)});
  }
  return selected;
}

// Streams the result of one selection.
class ResultReader {
 public:
  ResultReader(const KeptBook& book, const KeptHistogram& histogram, const Cut& cut, Merger& merger,
               const Sink<v1::ReadResponse>& sink, const KeepWaiting& wait)
      : histogram_(histogram),
        layout_(*histogram.layout),
        hold_(*cut.hold),
        cut_(cut.histograms.at(histogram.index)),
        merger_(merger),
        sink_(sink),
        wait_(wait),
        encoder_(layout_.storage(), batches_) {
    job_.request.set_book(book.number());
    job_.request.set_histogram(histogram.index);
    job_.storage = layout_.storage();
    job_.ranks = cut_.ranks;
    for (const Cut::Holder& holder : cut_.holders) job_.holders.push_back(holder.member);
  }

  absl::Status ReadWhole() {
    BF_RETURN_IF_ERROR(Begin(cut_.blocks.shape));
    if (histogram_.placement == Placement::kReplicated) {
      TileSet tiles;
      for (const Cut::Holder& holder : cut_.holders) tiles.Merge(holder.tiles);
      BF_RETURN_IF_ERROR(ReadTiles(tiles.Sorted()));
    } else {
      job_.ranks.clear();  // Each tile has one owner, so there is nothing to sum.
      for (const Cut::Holder& holder : cut_.holders) {
        job_.holders = {holder.member};
        BF_RETURN_IF_ERROR(ReadTiles(holder.tiles.Sorted()));
      }
    }
    return encoder_.Flush();
  }

  absl::Status ReadProjection(std::span<const size_t> keep) {
    BF_ASSIGN_OR_RETURN(ProjectionPlan plan, PlanProjection(cut_.blocks.shape, keep));
    BF_RETURN_IF_ERROR(Begin(plan.result));
    if (job_.holders.empty()) return absl::OkStatus();
    // Workers know blocks by the fleet's numbers.
    const std::vector<uint64_t>& numbers = cut_.blocks.numbers;
    std::vector<uint64_t> bases(numbers.back() + 1, kDropped);
    for (size_t i = 0; i < numbers.size(); ++i) bases[numbers[i]] = plan.projection.bases[i];
    plan.projection.bases = std::move(bases);

    wire::Window& window = *job_.request.mutable_window() = ToProto(plan.projection);
    const uint64_t cells = plan.result.blocks.size() * plan.result.layout->cells_per_block();
    const uint64_t step = kPieceBytes / layout_.cell_bytes();
    for (uint64_t first = 0; first < cells; first += step) {
      window.set_first(first);
      window.set_count(std::min(step, cells - first));
      BF_RETURN_IF_ERROR(SumPiece(window.count() * layout_.cell_words()));
      BF_RETURN_IF_ERROR(encoder_.Add(first, piece_));
    }
    return encoder_.Flush();
  }

 private:
  absl::Status Begin(const Shape& result) {
    for (const std::vector<MemberPtr>* workers : {&job_.holders, &job_.ranks}) {
      for (const MemberPtr& worker : *workers) BF_RETURN_IF_ERROR(hold_.Await(worker->id(), wait_));
    }
    v1::ReadResponse response;
    response.mutable_header()->set_histogram(histogram_.name);
    *response.mutable_header()->mutable_spec() = ToProto(result.layout->spec());
    BF_RETURN_IF_ERROR(sink_(response));
    if (!result.layout->grows()) return absl::OkStatus();
    return SendBlocks(result.blocks, batches_);
  }

  absl::Status Send(v1::Batch batch) const {
    v1::ReadResponse response;
    batch.set_histogram(histogram_.name);
    *response.mutable_batch() = std::move(batch);
    return sink_(response);
  }

  absl::Status SumPiece(size_t words) {
    piece_.resize(words);
    const absl::Status status = merger_.Sum(job_, piece_, wait_);
    // A book that was closed or damaged meanwhile may have given anything.
    BF_RETURN_IF_ERROR(wait_());
    return status;
  }

  absl::Status ReadTiles(std::span<const uint64_t> tiles) {
    const size_t step = kPieceBytes / layout_.tile_bytes();
    for (size_t first = 0; first < tiles.size(); first += step) {
      const auto some = tiles.subspan(first, std::min(step, tiles.size() - first));
      job_.request.mutable_tiles()->mutable_tiles()->Assign(some.begin(), some.end());
      BF_RETURN_IF_ERROR(SumPiece(some.size() * layout_.tile_words()));
      for (size_t i = 0; i < some.size(); ++i) {
        BF_RETURN_IF_ERROR(EncodeTile(
            some[i], std::span(piece_).subspan(i * layout_.tile_words(), layout_.tile_words())));
      }
    }
    return absl::OkStatus();
  }

  // The result numbers the committed blocks without gaps.
  absl::Status EncodeTile(uint64_t tile, std::span<const Word> words) {
    const uint64_t cells = layout_.cells_per_block();
    const uint64_t begin = tile << layout_.tile_shift();
    const uint64_t end = begin + layout_.tile_cells();
    const std::vector<uint64_t>& numbers = cut_.blocks.numbers;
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

  const KeptHistogram& histogram_;
  const Layout& layout_;
  const Journal::Hold& hold_;
  const Cut::Histogram& cut_;
  Merger& merger_;
  const Sink<v1::ReadResponse>& sink_;
  const KeepWaiting& wait_;
  const BatchSink batches_ = [this](v1::Batch batch) { return Send(std::move(batch)); };
  CellEncoder encoder_;
  Merger::Job job_;
  std::vector<Word> piece_;
};

}  // namespace

absl::Status ReadBook(KeptBook& book, const v1::ReadRequest& request, Merger& merger,
                      const Sink<v1::ReadResponse>& sink, const KeepWaiting& wait) {
  BF_ASSIGN_OR_RETURN(const std::vector<Selected> selected, Select(book, request));
  std::set<uint32_t> indices;
  for (const Selected& selection : selected) indices.insert(selection.histogram->index);
  BF_ASSIGN_OR_RETURN(Cut cut, book.TakeCut(indices));
  const KeepWaiting while_whole = [&]() -> absl::Status {
    BF_RETURN_IF_ERROR(book.Check());
    return wait();
  };
  for (const Selected& selection : selected) {
    ResultReader reader(book, *selection.histogram, cut, merger, sink, while_whole);
    BF_RETURN_IF_ERROR(selection.keep ? reader.ReadProjection(*selection.keep)
                                      : reader.ReadWhole());
  }
  cut.hold.reset();
  if (!request.with_tasks()) return absl::OkStatus();
  return ReadLedger(book, cut.ledger_size, [&sink](const v1::TaskKeys& keys) {
    v1::ReadResponse response;
    *response.mutable_tasks() = keys;
    return sink(response);
  });
}

absl::Status ReadLedger(const KeptBook& book, size_t size, const Sink<v1::TaskKeys>& sink) {
  for (size_t next = 0; next < size;) {
    const v1::TaskKeys keys = book.ListKeys(next, size);
    BF_RETURN_IF_ERROR(sink(keys));
    next += keys.keys_size();
  }
  return absl::OkStatus();
}

}  // namespace binfleet
