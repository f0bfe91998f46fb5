#include "server/coordinator/query/pinned_read.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "core/status.h"
#include "server/protocol/change_codec.h"

namespace binfleet {

namespace {

// A read waits for the older pins of its books. Two reads that took their pins in turns could each
// wait for the other, so a read of several books takes them all under this lock.
ABSL_CONST_INIT absl::Mutex several_books_mutex(absl::kConstInit);

std::set<std::string> HistogramsOf(const BookState& book, std::span<const BookToRead> books,
                                   std::span<const Terms> sums) {
  std::set<std::string> names;
  for (const Terms& terms : sums) {
    for (const Term* term : StoredTerms(terms)) {
      if (books[term->selection.book].state == &book) names.insert(term->selection.histogram);
    }
  }
  return names;
}

// A handle from before a histogram was replaced may know other axes.
absl::Status CheckNotReplaced(std::span<const BookToRead> books,
                              std::span<const BookCut* const> cuts, std::span<const Terms> sums) {
  for (const Terms& terms : sums) {
    for (const Term* term : StoredTerms(terms)) {
      const Selection& selection = term->selection;
      BF_RETURN_IF_ERROR(cuts[selection.book]->cut.schema->CheckNotReplaced(
          books[selection.book].revision, selection.histogram));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<PinnedRead>> PinnedRead::Open(std::span<const BookToRead> books,
                                                             std::vector<Terms>& sums,
                                                             const ReadContext& context,
                                                             ReadScheduler::Ticket& ticket,
                                                             ReadScope scope) {
  for (const Terms& terms : sums) {
    for (const Term* term : StoredTerms(terms)) {
      if (term->selection.book < books.size()) continue;
      return Invalid("a selection names book ", term->selection.book, ", but the request has ",
                     books.size() - 1, " other books");
    }
  }
  std::unique_ptr<PinnedRead> read;
  std::vector<const BookCut*> cuts;
  {
    const absl::MutexLockMaybe lock(books.size() > 1 ? &several_books_mutex : nullptr);
    std::optional<std::set<std::string>> names;
    if (!sums.empty()) names = HistogramsOf(*books[0].state, books, sums);
    BF_ASSIGN_OR_RETURN(Cut cut, TakeCut(*books[0].state, names));
    read = std::make_unique<PinnedRead>(*books[0].state, std::move(cut), context);
    BF_ASSIGN_OR_RETURN(cuts, read->CutOthers(books, sums));
  }
  BF_RETURN_IF_ERROR(CheckNotReplaced(books, cuts, sums));
  if (sums.empty()) {
    for (const std::string& name : read->cut().names) sums.push_back({{{name}}});
  }
  BF_ASSIGN_OR_RETURN(read->sources_, TermSources::List(cuts, sums, scope, ticket, context.check));
  BF_RETURN_IF_ERROR(read->AwaitHolders(ticket));
  return read;
}

PinnedRead::PinnedRead(BookState& book, Cut cut, const ReadContext& context)
    : book_(book), context_(context), check_(book.WhileHealthy(context.check)) {
  cuts_.push_back({&book, std::move(cut)});
}

absl::StatusOr<std::vector<const BookCut*>> PinnedRead::CutOthers(std::span<const BookToRead> books,
                                                                  std::span<const Terms> sums) {
  std::vector<const BookCut*> cuts;
  for (const auto& [book, revision] : books) {
    auto found = std::ranges::find(cuts_, book, &BookCut::book);
    if (found == cuts_.end()) {
      BF_ASSIGN_OR_RETURN(Cut cut, TakeCut(*book, HistogramsOf(*book, books, sums)));
      found = cuts_.insert(cuts_.end(), {book, std::move(cut)});
      check_ = book->WhileHealthy(std::move(check_));
    }
    cuts.push_back(&*found);
  }
  return cuts;
}

absl::Status PinnedRead::AwaitHolders(ReadScheduler::Ticket& ticket) const {
  std::set<WorkerId> holders;
  for (const TermSource& source : sources_.all()) {
    for (const Cut::Holder& holder : source.holders) holders.insert(holder.worker);
  }
  // A replay can take minutes, and meanwhile the read must not keep others from starting.
  for (const WorkerId worker : holders) {
    while (book_.sequencer().queues().IsReplaying(worker) &&
           book_.workers().FindPresent(worker).ok()) {
      BF_RETURN_IF_ERROR(Annotate(check_(), "waiting for worker ", worker, " to catch up"));
      if (ticket.others_wait()) {
        return ticket.Postpone(
            absl::UnavailableError(absl::StrCat("worker ", worker, " is catching up")));
      }
      absl::SleepFor(kPollInterval / 10);
    }
  }
  const absl::Status reached = Await({holders.begin(), holders.end()}, absl::ZeroDuration());
  return absl::IsUnavailable(reached) ? ticket.Postpone(reached) : reached;
}

bool PinnedRead::HoldsBackChanges() const {
  return std::ranges::any_of(cuts_,
                             [](const BookCut& book) { return book.cut.pin->HoldsBackChanges(); });
}

absl::Status PinnedRead::CheckPin() const {
  const absl::Duration harmful =
      std::min(book_.sequencer().log().FullFor(), MonotonicNow() - pinned_at_);
  if (harmful < context_.pin_timeout || !HoldsBackChanges()) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      "this read has kept the journal at the coordinator's --journal-limit for longer than its "
      "--read-timeout; read faster or while nothing fills, or raise that limit or --spill-limit");
}

absl::Status PinnedRead::Await(const std::vector<WorkerId>& workers, absl::Duration timeout) const {
  return RetryWhileUnavailable(
      {.holders = workers}, timeout,
      [](const PartialSumReducer::Job&, const CancelCheck&) { return absl::OkStatus(); });
}

std::vector<const Shape*> PinnedRead::Shapes(const Terms& terms) const {
  std::vector<const Shape*> shapes;
  for (const Term* term : StoredTerms(terms)) shapes.push_back(&source(*term).shape);
  return shapes;
}

absl::Status PinnedRead::FetchTiles(const HistogramState& histogram, WorkerId holder,
                                    std::span<const uint64_t> tiles,
                                    std::vector<Word>& words) const {
  const auto request = [&](WorkerId /*holder*/) {
    worker_pb::CollectRequest message;
    message.set_book(book_.number());
    message.mutable_tiles()->set_histogram(histogram.index);
    *message.mutable_tiles()->mutable_tiles() = ToProto(tiles);
    return message;
  };
  words.resize(tiles.size() * histogram.layout->tile_words());
  return Sum({request, CellFormat::Plain(histogram.layout->storage()), {holder}}, words);
}

absl::Status PinnedRead::Sum(const Job& job, std::span<Word> sum) const {
  return RetryWhileUnavailable(
      job, context_.worker_timeout,
      [&](const PartialSumReducer::Job& reduction, const CancelCheck& check) {
        return context_.reducer.Sum(reduction, sum, check);
      });
}

absl::StatusOr<bool> PinnedRead::AllReduce(const Job& job, std::span<Word> sum) const {
  bool done = false;
  const auto attempt = [&](const PartialSumReducer::Job& reduction,
                           const CancelCheck& check) -> absl::Status {
    if (!std::ranges::all_of(reduction.holders, &WorkerHandle::has_gpu)) return absl::OkStatus();
    BF_ASSIGN_OR_RETURN(done, context_.reducer.AllReduce(reduction, sum, check));
    return absl::OkStatus();
  };
  BF_RETURN_IF_ERROR(RetryWhileUnavailable(job, context_.worker_timeout, attempt));
  return done;
}

absl::Status PinnedRead::RetryWhileUnavailable(const Job& job, absl::Duration timeout,
                                               Attempt attempt) const {
  MonotonicTime give_up = kNever;
  while (true) {
    BF_RETURN_IF_ERROR(CheckPin());
    const absl::StatusOr<PartialSumReducer::Job> reduction = Prepare(job);
    absl::Status status = reduction.status();
    if (reduction.ok()) {
      std::vector<WorkerPtr> workers = reduction->holders;
      workers.insert(workers.end(), reduction->ranks.begin(), reduction->ranks.end());
      status = attempt(*reduction, WhilePresent(std::move(workers)));
    }
    // A book that was closed or damaged meanwhile may have given anything, so that is checked last.
    const absl::Status go_on = check_();
    if (absl::IsDeadlineExceeded(go_on) && !status.ok()) return {go_on.code(), status.message()};
    BF_RETURN_IF_ERROR(go_on);
    give_up = std::min(give_up, MonotonicNow() + timeout);
    if (!absl::IsUnavailable(status) || MonotonicNow() >= give_up) return status;
    absl::SleepFor(kPollInterval);
  }
}

// A worker is looked up before it is waited for. If it registers again in between, it refuses the
// call, and so cannot answer before it has caught up.
absl::StatusOr<PartialSumReducer::Job> PinnedRead::Prepare(const Job& job) const {
  PartialSumReducer::Job reduction = {.format = job.format, .reduction = job.reduction};
  for (const WorkerId worker : job.holders) {
    BF_ASSIGN_OR_RETURN(const WorkerPtr handle, book_.workers().FindPresent(worker));
    for (const BookCut& book : cuts_) {
      const absl::Status reached = book.cut.pin->Await(worker, WhilePresent({handle}));
      if (absl::IsUnavailable(reached)) return reached;
      BF_RETURN_IF_ERROR(Annotate(reached, "waiting for ", handle->Describe()));
    }
    reduction.holders.push_back(handle);
  }
  const size_t gpus = std::ranges::count_if(reduction.holders, &WorkerHandle::has_gpu);
  if (gpus >= job.gpus_to_reduce) {
    // Holders or not, so that one communicator serves every read.
    for (const WorkerTable::Entry& entry : book_.workers().List()) {
      const auto holder =
          std::ranges::find(reduction.holders, entry.worker->id(), &WorkerHandle::id);
      const bool holds = holder != reduction.holders.end();
      const WorkerPtr& handle = holds ? *holder : entry.worker;
      if (handle->has_gpu() && (holds || !entry.away())) reduction.ranks.push_back(handle);
    }
    if (reduction.ranks.size() < 2) reduction.ranks.clear();
  }
  reduction.request = [this, &job](WorkerId worker) {
    worker_pb::CollectRequest request = job.request(worker);
    if (std::ranges::count(job.holders, worker) == 0) return request;
    for (const auto& [book, cut] : cuts_) {
      if (!cut.latest.contains(worker)) continue;
      (*request.mutable_places())[book->number()] = cut.latest.at(worker).ToProto();
    }
    return request;
  };
  return reduction;
}

CancelCheck PinnedRead::WhilePresent(std::vector<WorkerPtr> workers) const {
  return [this, workers = std::move(workers)]() -> absl::Status {
    for (const WorkerPtr& worker : workers) {
      BF_RETURN_IF_ERROR(book_.workers().FindPresent(worker->id()).status());
    }
    return check_();
  };
}

}  // namespace binfleet
