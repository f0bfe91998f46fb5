#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_PINNED_READ_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_PINNED_READ_H_

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/plan.h"
#include "server/coordinator/books/cut.h"
#include "server/coordinator/query/partial_sum_reducer.h"
#include "server/coordinator/query/read_scheduler.h"
#include "server/coordinator/query/term_sources.h"

namespace binfleet {

// A book, and the revision of the handle that chose what to read of it. See BookRef.revision.
struct BookToRead {
  BookState* state;
  uint64_t revision = 0;
};

// `books` has the request's book, and then its other books.
template <typename Request>
std::vector<BookToRead> WithRevisions(std::span<const BookPtr> books, const Request& request) {
  std::vector<BookToRead> all = {{books[0].get(), request.book().revision()}};
  for (const v1::BookRef& other : request.other_books()) {
    all.push_back({books[all.size()].get(), other.revision()});
  }
  return all;
}

// What one read works with.
struct ReadContext {
  PartialSumReducer& reducer;
  CancelCheck check;
  absl::Duration worker_timeout;  // For shards that lose their home during the read.
  absl::Duration pin_timeout;     // See PinnedRead::CheckPin.
};

// The books that are pinned for one read. A shard that moves meanwhile is rebuilt to the same cut,
// so the read goes on. One thread at a time may use it.
class PinnedRead {
 public:
  // Takes a cut of the histograms that the terms name, and waits for their shards to reach it.
  // Selection::book is a position in `books`. If there are no sums, it adds one for each histogram
  // of the first book. They must outlive the read.
  static absl::StatusOr<std::unique_ptr<PinnedRead>> Open(
      std::span<const BookToRead> books, std::vector<Terms>& sums, const ReadContext& context,
      ReadScheduler::Ticket& ticket, ReadScope scope = ReadScope::kSelectedLabels);

  PinnedRead(BookState& book, Cut cut, const ReadContext& context);

  // Fails once the pin has held changes back while the log was full for the pin's timeout. No
  // checkpoint can pass a pin, so by then it is stopping the fills of every book.
  absl::Status CheckPin() const;

  // Reserves `bytes` beyond what the cut and its plans take. See ReadScheduler::Ticket.
  absl::Status ReserveMemory(ReadScheduler::Ticket& ticket, uint64_t bytes) const {
    return ticket.Reserve(sources_.reserved_bytes() + bytes);
  }

  const Cut& cut() const { return cuts_.front().cut; }  // Of the first book.
  bool HoldsBackChanges() const;
  // It also fails once one of the books does.
  const CancelCheck& check() const { return check_; }

  // These two go by the StoredTerms.
  const TermSource& source(const Term& term) const { return sources_.Of(term); }
  std::vector<const Shape*> Shapes(const Terms& terms) const;

  // Repeats one piece of the read while it is UNAVAILABLE, each time with the shards' homes as they
  // are then. All that depends on HomeOf must be within it. An inner call repeats nothing.
  absl::Status Retry(absl::FunctionRef<absl::Status()> attempt) const;
  const ShardTable::Home& HomeOf(const TermSource& source, const Cut::Holder& holder) const {
    return homes_.at({source.book, holder.shard});
  }

  struct Job {
    std::function<worker_pb::CollectRequest(WorkerId)> request;
    CellFormat format;
    std::vector<WorkerId> holders;
    size_t gpus_to_reduce = SIZE_MAX;  // With this many GPU holders, they all-reduce.
    Reduction reduction = Reduction::kSum;
  };

  // Like the methods of PartialSumReducer, for use within Retry. AllReduce returns false unless all
  // the holders can take part.
  absl::Status Sum(const Job& job, std::span<Word> sum) const;
  absl::StatusOr<bool> AllReduce(const Job& job, std::span<Word> sum) const;

  // Passes on the pieces that one shard's worker answers with. For use within Retry.
  absl::Status Collect(ShardKey shard, absl::FunctionRef<worker_pb::CollectRequest(HomeId)> request,
                       absl::FunctionRef<absl::Status(const worker_pb::Piece&)> use) const;

 private:
  // Waits while the shards are on their way to the cut. With a ticket, it keeps no other read
  // waiting for long.
  absl::Status FindHomes(const ReadScheduler::Ticket* ticket) const;
  absl::StatusOr<ShardTable::Home> AwaitHome(ShardKey shard, LogPosition position,
                                             const ReadScheduler::Ticket* ticket) const;
  PartialSumReducer::Job Prepare(const Job& job) const;
  CancelCheck WhilePresent(const PartialSumReducer::Job& job) const;

  // Returns the cut of each of `books`, among which one may come twice.
  absl::StatusOr<std::vector<const BookCut*>> CutOthers(std::span<const BookToRead> books,
                                                        std::span<const Terms> sums);
  void DemandShards();

  BookState& book_;  // The first.
  std::list<BookCut> cuts_;
  const ReadContext& context_;
  CancelCheck check_;
  const MonotonicTime pinned_at_ = MonotonicNow();
  TermSources sources_;
  std::map<ShardKey, LogPosition> positions_;  // Where the sources' shards must be.
  std::optional<ShardTable::Demand> demand_;
  mutable std::map<ShardKey, ShardTable::Home> homes_;  // Empty after a failure.
  mutable bool retrying_ = false;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_PINNED_READ_H_
