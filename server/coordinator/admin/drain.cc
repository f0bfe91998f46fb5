#include "server/coordinator/admin/drain.h"

#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "core/bytes.h"
#include "core/status.h"
#include "core/tile_lists.h"
#include "server/coordinator/books/commit.h"
#include "server/protocol/change_codec.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

constexpr size_t kMoveBytes = size_t{8} << 20;
// Tasks that are open may have data for the worker. One that commits after this is sent again.
constexpr absl::Duration kOpenTasksGrace = absl::Seconds(30);

// None if the book has been damaged or removed.
std::vector<std::pair<HistogramPtr, TileSet>> TilesOn(WorkerId worker, const BookState& book) {
  const BookState::Locked state(book);
  std::vector<std::pair<HistogramPtr, TileSet>> tiles;
  if (!state->health.ok()) return tiles;
  for (const HistogramPtr& histogram : state->schema->histograms()) {
    const auto& shards = state->tiles.Of(histogram->index);
    const auto shard = shards.find(worker);
    if (shard != shards.end()) tiles.emplace_back(histogram, shard->second.tiles);
  }
  return tiles;
}

// Refuses early what could only fail halfway, and leave cells taking memory twice.
absl::Status CheckRoom(WorkerId worker, const WorkerTable& workers, const BookCatalog& catalog) {
  uint64_t needed = 0;
  bool any = false;
  for (const BookPtr& book : catalog.List()) {
    for (const auto& [histogram, tiles] : TilesOn(worker, *book)) {
      any = true;
      if (histogram->placement != Placement::kSharded) continue;
      needed += tiles.Count() * histogram->layout->tile_bytes();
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

class TileMover {
 public:
  TileMover(WorkerId worker, const DrainContext& context) : worker_(worker), context_(context) {}

  absl::Status MoveBook(BookState& book) {
    for (const auto& [histogram, tiles] : TilesOn(worker_, book)) {
      BF_RETURN_IF_ERROR(MoveHistogram(book, *histogram, tiles.Sorted()));
    }
    // Earlier reads hold these changes back for as long as they need the worker.
    BF_ASSIGN_OR_RETURN(Cut cut, PinCells(book));
    if (!cut.latest.contains(worker_)) return absl::OkStatus();
    BF_RETURN_IF_ERROR(PinnedRead(book, std::move(cut), context_.read)
                           .Await({worker_}, context_.read.worker_timeout));
    context_.workers.Refund(worker_, BookState::Locked(book)->tiles.TakeClosedBytes(worker_));
    return absl::OkStatus();
  }

  uint64_t moved_bytes() const { return moved_bytes_; }

 private:
  // Repeats a step that an edit has cut short, unless the histogram went with the edit.
  absl::Status RunStep(BookState& book, const HistogramState& histogram,
                       absl::FunctionRef<absl::Status(const BookSchema&)> step) {
    while (true) {
      const SchemaPtr schema = book.schema();
      if (!schema->Has(histogram)) return absl::OkStatus();
      absl::Status status = step(*schema);
      if (status.ok() || book.schema()->last_removal() == schema->last_removal()) return status;
    }
  }

  absl::Status MoveHistogram(BookState& book, HistogramState& histogram,
                             std::span<const uint64_t> tiles) {
    for (const auto piece : IntoPieces(tiles, *histogram.layout, kMoveBytes)) {
      BF_RETURN_IF_ERROR(RunStep(book, histogram, [&](const BookSchema& schema) {
        return MovePiece(book, schema, histogram, piece);
      }));
    }
    BF_RETURN_IF_ERROR(RunStep(book, histogram, [&](const BookSchema& schema) {
      worker_pb::Change close;
      close.mutable_close();
      WorkerPayloads nothing(histogram);
      return CommitMove(book, schema, nothing, worker_, std::move(close));
    }));
    return book.sequencer().Sync();
  }

  // No task can reach the worker any more, so only an edit changes its tiles after they are read.
  absl::Status MovePiece(BookState& book, const BookSchema& schema, HistogramState& histogram,
                         std::span<const uint64_t> tiles) {
    const Layout& layout = *histogram.layout;
    const uint64_t bytes = tiles.size() * layout.tile_bytes();
    BF_ASSIGN_OR_RETURN(Cut cut, PinCells(book));
    BF_RETURN_IF_ERROR(PinnedRead(book, std::move(cut), context_.read)
                           .FetchTiles(histogram, worker_, tiles, words_));
    BF_ASSIGN_OR_RETURN(const Backpressure::Reservation room,
                        context_.backpressure.Await(
                            {book.number(), bytes, {}, book.WhileHealthy(context_.read.check)}));
    BatchRouter router(histogram);
    BF_RETURN_IF_ERROR(router.StartBatch());
    BF_RETURN_IF_ERROR(router.Route(Sums{RunsOfTiles(tiles, layout), words_}));
    // Fills may go to a worker that is away. Cells that are safe must not: it may never return.
    for (const WorkerPayload& payload : router.Flush().all()) {
      BF_RETURN_IF_ERROR(context_.workers.FindPresent(payload.worker).status());
    }
    worker_pb::Change clear;
    *clear.mutable_clear() = ToProto(tiles);
    BF_RETURN_IF_ERROR(CommitMove(book, schema, router.Flush(), worker_, std::move(clear)));
    moved_bytes_ += bytes;
    return book.sequencer().Sync();
  }

  const WorkerId worker_;
  const DrainContext& context_;
  std::vector<Word> words_;
  uint64_t moved_bytes_ = 0;
};

}  // namespace

absl::StatusOr<uint64_t> Drain(WorkerId worker, const DrainContext& context) {
  using DrainState = WorkerTable::DrainState;
  WorkerTable& workers = context.workers;
  const BookCatalog& catalog = context.catalog;
  if (context.membership.WasDrained(worker)) return 0;  // The answer was lost.
  BF_RETURN_IF_ERROR(workers.BeginDrain(worker));
  const absl::Cleanup serve_again = [&] { workers.SetDrainState(worker, DrainState::kServing); };
  BF_RETURN_IF_ERROR(Annotate(CheckRoom(worker, workers, catalog), "cannot drain worker ", worker));
  spdlog::info("draining worker {}", worker);
  for (const BookPtr& book : catalog.List()) book->UnassignWorker(worker);
  context.open_tasks
      .AwaitThoseOpenNow(
          WaitAtMost(kOpenTasksGrace, absl::DeadlineExceededError(""), context.read.check))
      .IgnoreError();
  workers.SetDrainState(worker, DrainState::kSealed);

  TileMover mover(worker, context);
  for (const BookPtr& book : catalog.List()) {
    const absl::Status status = mover.MoveBook(*book);
    // A book that was removed or damaged meanwhile has nothing worth moving.
    if (!status.ok() && book->health().ok()) return status;
  }
  BF_RETURN_IF_ERROR(context.membership.Dismiss(worker));
  return mover.moved_bytes();
}

}  // namespace binfleet
