#include "server/coordinator/admin/drain.h"

#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "core/bytes.h"
#include "core/status.h"
#include "server/protocol/change_codec.h"
#include "server/protocol/tile_lists.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

constexpr size_t kMoveBytes = size_t{8} << 20;
// Tasks that are open may have data for the worker. One that commits after this is sent again.
constexpr absl::Duration kOpenTasksGrace = absl::Seconds(30);

// Refuses early what could only fail halfway, and leave cells taking memory twice.
absl::Status CheckRoom(WorkerId worker, const WorkerTable& workers, const BookCatalog& catalog) {
  uint64_t needed = 0;
  bool any = false;
  for (const BookPtr& book : catalog.List()) {
    for (const auto& [index, tiles] : book->TilesOn(worker)) {
      any = true;
      const HistogramState& histogram = book->histogram(index);
      if (histogram.placement != Placement::kSharded) continue;
      needed += tiles.Count() * histogram.layout->tile_bytes();
    }
  }
  uint64_t free = 0;
  bool others = false;
  for (const WorkerTable::Entry& other : workers.List()) {
    if (other.draining() || other.away()) continue;
    others = true;
    free += other.free();
  }
  if (any && !others) {
    return absl::FailedPreconditionError("no other worker is there to take its cells");
  }
  if (needed <= free) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("its ranges take ", FormatBytes(needed),
                                                   ", and the other workers have ",
                                                   FormatBytes(free), " free; add a worker"));
}

class Mover {
 public:
  Mover(WorkerId worker, const Journal& journal, const ReadContext& context)
      : worker_(worker), journal_(journal), context_(context) {}

  absl::Status MoveBook(BookState& book) {
    for (const auto& [index, tiles] : book.TilesOn(worker_)) {
      BF_RETURN_IF_ERROR(MoveHistogram(book, book.histogram(index), tiles.Sorted()));
    }
    // Earlier reads hold these changes back for as long as they need the worker.
    BF_ASSIGN_OR_RETURN(Cut cut, book.HoldCells());
    if (!cut.latest.contains(worker_)) return absl::OkStatus();
    BF_RETURN_IF_ERROR(PinnedRead(book, std::move(cut), context_).Await({worker_}));
    book.RefundClosed(worker_);
    return absl::OkStatus();
  }

  uint64_t moved_bytes() const { return moved_bytes_; }

 private:
  absl::Status MoveHistogram(BookState& book, HistogramState& histogram,
                             std::span<const uint64_t> tiles) {
    for (const auto piece : IntoPieces(tiles, *histogram.layout, kMoveBytes)) {
      BF_RETURN_IF_ERROR(MovePiece(book, histogram, piece));
    }
    worker_pb::Change close;
    close.mutable_close();
    BatchRouter nothing(histogram);
    return book.Move(nothing, worker_, std::move(close));
  }

  // No task can reach the worker any more, so its tiles session as they were read.
  absl::Status MovePiece(BookState& book, HistogramState& histogram,
                         std::span<const uint64_t> tiles) {
    const Layout& layout = *histogram.layout;
    BF_RETURN_IF_ERROR(journal_.AwaitRoom(book.number(), book.WhileWhole(context_.wait)));
    BF_ASSIGN_OR_RETURN(Cut cut, book.HoldCells());
    BF_RETURN_IF_ERROR(
        PinnedRead(book, std::move(cut), context_).FetchTiles(histogram, worker_, tiles, words_));
    BatchRouter router(histogram);
    BF_RETURN_IF_ERROR(router.StartBatch());
    BF_RETURN_IF_ERROR(router.Route(Sums{RunsOfTiles(tiles, layout), words_}));
    // Fills may go to a worker that is away. Cells that are safe must not: it may never return.
    for (const WorkerPayload& payload : router.payloads()) {
      BF_RETURN_IF_ERROR(context_.workers.FindPresent(payload.worker).status());
    }
    worker_pb::Change clear;
    *clear.mutable_clear() = ToProto(tiles);
    BF_RETURN_IF_ERROR(book.Move(router, worker_, std::move(clear)));
    moved_bytes_ += tiles.size() * layout.tile_bytes();
    return absl::OkStatus();
  }

  const WorkerId worker_;
  const Journal& journal_;
  const ReadContext& context_;
  std::vector<Word> words_;
  uint64_t moved_bytes_ = 0;
};

}  // namespace

absl::StatusOr<uint64_t> Drain(WorkerId worker, Coordinator& coordinator,
                               const ReadContext& context) {
  WorkerTable& workers = coordinator.workers;
  const BookCatalog& catalog = coordinator.catalog;
  if (coordinator.registry.WasDrained(worker)) return 0;  // The answer was lost.
  BF_RETURN_IF_ERROR(workers.BeginDrain(worker));
  const absl::Cleanup session = [&] {
    workers.SetDrainState(worker, WorkerTable::DrainState::kServing);
  };
  BF_RETURN_IF_ERROR(Annotate(CheckRoom(worker, workers, catalog), "cannot drain worker ", worker));
  spdlog::info("draining worker {}", worker);
  for (const BookPtr& book : catalog.List()) book->Vacate(worker);
  coordinator.staging
      .AwaitOpenTasks(WaitAtMost(kOpenTasksGrace, absl::DeadlineExceededError(""), context.wait))
      .IgnoreError();
  workers.SetDrainState(worker, WorkerTable::DrainState::kSealed);

  Mover mover(worker, coordinator.journal, context);
  for (const BookPtr& book : catalog.List()) {
    const absl::Status status = mover.MoveBook(*book);
    // A book that was removed or damaged meanwhile has nothing worth moving.
    if (!status.ok() && book->health().ok()) return status;
  }
  BF_RETURN_IF_ERROR(coordinator.registry.Dismiss(worker));
  return mover.moved_bytes();
}

}  // namespace binfleet
