#include "server/coordinator/query/pinned_read.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/check.h"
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
  read->DemandShards();
  const absl::Status found = read->FindHomes(&ticket);
  BF_RETURN_IF_ERROR(read->book_.health());
  BF_RETURN_IF_ERROR(absl::IsUnavailable(found) ? ticket.Postpone(found) : found);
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

void PinnedRead::DemandShards() {
  for (const TermSource& source : sources_.all()) {
    const auto number_of = [](const BookCut& one) { return one.book->number(); };
    const Cut& cut = std::ranges::find(cuts_, source.book, number_of)->cut;
    for (const Cut::Holder& holder : source.holders) {
      positions_[{source.book, holder.shard}] = cut.latest.at(holder.shard);
    }
  }
  std::vector<ShardKey> shards;
  shards.reserve(positions_.size());
  for (const auto& [shard, position] : positions_) shards.push_back(shard);
  demand_.emplace(book_.shards(), std::move(shards));
}

absl::StatusOr<ShardTable::Home> PinnedRead::AwaitHome(ShardKey shard, LogPosition position,
                                                       const ReadScheduler::Ticket* ticket) const {
  const DeliveryQueues& queues = book_.sequencer().queues();
  while (true) {
    BF_ASSIGN_OR_RETURN(std::optional<ShardTable::Home> home, demand_->FindHome(shard));
    if (!home) queues.AwaitProgress(kPollInterval / 10);
    if (home && queues.AwaitApplied(shard, home->id, position, kPollInterval / 4))
      return *std::move(home);
    const std::string whom = home ? home->worker->Describe() : "a worker";
    BF_RETURN_IF_ERROR(Annotate(check_(), "waiting for ", whom, " to catch up"));
    BF_RETURN_IF_ERROR(CheckPin());
    // A rebuild can take minutes.
    if (ticket != nullptr && ticket->others_wait() && (!home || queues.IsRecovering(shard))) {
      return absl::UnavailableError(whom + " is catching up");
    }
  }
}

absl::Status PinnedRead::FindHomes(const ReadScheduler::Ticket* ticket) const {
  std::map<ShardKey, ShardTable::Home> homes;
  for (const auto& [shard, position] : positions_) {
    BF_ASSIGN_OR_RETURN(homes[shard], AwaitHome(shard, position, ticket));
  }
  homes_ = std::move(homes);
  return absl::OkStatus();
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
      "this read has kept the log at the coordinator's --journal-limit for longer than its "
      "--read-timeout; read faster or while nothing fills, or raise that limit or --spill-limit");
}

std::vector<const Shape*> PinnedRead::Shapes(const Terms& terms) const {
  std::vector<const Shape*> shapes;
  for (const Term* term : StoredTerms(terms)) shapes.push_back(&source(*term).shape);
  return shapes;
}

absl::Status PinnedRead::Collect(
    ShardKey shard, absl::FunctionRef<worker_pb::CollectRequest(HomeId)> request,
    absl::FunctionRef<absl::Status(const worker_pb::Piece&)> use) const {
  const ShardTable::Home& home = homes_.at(shard);
  const Job job = {.request = [&](WorkerId /*holder*/) { return request(home.id); },
                   .holders = {home.worker->id()}};
  const PartialSumReducer::Job prepared = Prepare(job);
  worker_pb::CollectRequest message = prepared.request(home.worker->id());
  *message.mutable_membership() = home.worker->membership;
  const CancelCheck check = WhilePresent(prepared);
  const auto call = home.worker->client->Collect(message, check);
  for (worker_pb::Piece piece; call->Read(piece);) BF_RETURN_IF_ERROR(use(piece));
  return Annotate(call->Finish(), home.worker->Describe());
}

absl::Status PinnedRead::Sum(const Job& job, std::span<Word> sum) const {
  const PartialSumReducer::Job reduction = Prepare(job);
  return context_.reducer.Sum(reduction, sum, WhilePresent(reduction));
}

absl::StatusOr<bool> PinnedRead::AllReduce(const Job& job, std::span<Word> sum) const {
  const PartialSumReducer::Job reduction = Prepare(job);
  if (!std::ranges::all_of(reduction.holders, &WorkerHandle::has_gpu)) return false;
  return context_.reducer.AllReduce(reduction, sum, WhilePresent(reduction));
}

absl::Status PinnedRead::Retry(absl::FunctionRef<absl::Status()> attempt) const {
  if (std::exchange(retrying_, true)) return attempt();
  const absl::Cleanup end = [this] { retrying_ = false; };
  MonotonicTime give_up = kNever;
  while (true) {
    BF_RETURN_IF_ERROR(CheckPin());
    const MonotonicTime began = MonotonicNow();
    absl::Status status = homes_.empty() ? FindHomes(/*ticket=*/nullptr) : absl::OkStatus();
    give_up += MonotonicNow() - began;  // It waits only while shards are getting on.
    if (status.ok()) status = attempt();
    // A book that was closed or damaged meanwhile may have given anything, so that is checked last.
    const absl::Status go_on = check_();
    if (absl::IsDeadlineExceeded(go_on) && !status.ok()) return {go_on.code(), status.message()};
    BF_RETURN_IF_ERROR(go_on);
    give_up = std::min(give_up, MonotonicNow() + context_.worker_timeout);
    if (!absl::IsUnavailable(status) || MonotonicNow() >= give_up) return status;
    homes_.clear();
    absl::SleepFor(kPollInterval / 2);
  }
}

PartialSumReducer::Job PinnedRead::Prepare(const Job& job) const {
  BF_CHECK(retrying_);
  PartialSumReducer::Job reduction = {.format = job.format, .reduction = job.reduction};
  std::map<WorkerId, WorkerPtr> workers;
  for (const auto& [shard, home] : homes_) workers.try_emplace(home.worker->id(), home.worker);
  for (const WorkerId worker : job.holders) reduction.holders.push_back(workers.at(worker));
  const size_t gpus = std::ranges::count_if(reduction.holders, &WorkerHandle::has_gpu);
  if (gpus >= job.gpus_to_reduce) {
    // Holders or not, so that one communicator serves every read.
    std::map<WorkerId, WorkerPtr> ranks;
    for (const WorkerTable::Entry& entry : book_.shards().workers().List()) {
      if (!entry.away() && !entry.draining) ranks[entry.worker->id()] = entry.worker;
    }
    for (const WorkerPtr& holder : reduction.holders) ranks[holder->id()] = holder;
    for (const auto& [id, rank] : ranks) {
      if (rank->has_gpu()) reduction.ranks.push_back(rank);
    }
    if (reduction.ranks.size() < 2) reduction.ranks.clear();
  }
  reduction.request = [this, &job](WorkerId worker) {
    worker_pb::CollectRequest request = job.request(worker);
    if (std::ranges::count(job.holders, worker) == 0) return request;
    for (const auto& [shard, home] : homes_) {
      if (home.worker->id() == worker)
        (*request.mutable_places())[home.id] = positions_.at(shard).ToProto();
    }
    return request;
  };
  return reduction;
}

CancelCheck PinnedRead::WhilePresent(const PartialSumReducer::Job& job) const {
  return [this, &job]() -> absl::Status {
    for (const std::vector<WorkerPtr>* workers : {&job.holders, &job.ranks}) {
      for (const WorkerPtr& worker : *workers) {
        BF_RETURN_IF_ERROR(book_.shards().workers().FindPresent(worker->id()).status());
      }
    }
    return check_();
  };
}

}  // namespace binfleet
