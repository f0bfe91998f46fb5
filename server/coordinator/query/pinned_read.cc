#include "server/coordinator/query/pinned_read.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/status.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

// Before a read has sent anything its client can simply ask again, and had better learn why soon.
constexpr absl::Duration kOpeningPatience = absl::Seconds(5);

}  // namespace

absl::StatusOr<std::unique_ptr<PinnedRead>> PinnedRead::Open(BookState& book,
                                                             std::span<const Terms> sums,
                                                             const ReadContext& context) {
  std::set<uint32_t> indices;
  for (const Terms& terms : sums) {
    for (const Term& term : terms) {
      BF_ASSIGN_OR_RETURN(const HistogramState* histogram, book.Find(term.selection.histogram));
      indices.insert(histogram->index);
    }
  }
  BF_ASSIGN_OR_RETURN(Cut cut, book.TakeCut(indices));
  std::set<WorkerId> holders;
  for (const auto& [index, histogram] : cut.histograms) {
    for (const Cut::Holder& holder : histogram.holders) holders.insert(holder.worker);
  }
  auto reading = std::make_unique<PinnedRead>(book, std::move(cut), context);
  BF_RETURN_IF_ERROR(reading->Await({holders.begin(), holders.end()}));
  return reading;
}

PinnedRead::PinnedRead(BookState& book, Cut cut, const ReadContext& context)
    : book_(book), cut_(std::move(cut)), context_(context), wait_(book.WhileWhole(context.wait)) {}

absl::Status PinnedRead::Await(const std::vector<WorkerId>& workers) const {
  const bool endless = context_.patience == absl::InfiniteDuration();
  return RetryWhileUnavailable(
      {.holders = workers},
      endless ? context_.patience : std::min(context_.patience, kOpeningPatience),
      [](const PartialSumReducer::Job&, const CancelCheck&) { return absl::OkStatus(); });
}

const HistogramState& PinnedRead::histogram(const Term& term) const {
  return **book_.Find(term.selection.histogram);
}

const Cut::Histogram& PinnedRead::cut(const Term& term) const {
  return cut_.histograms.at(histogram(term).index);
}

std::vector<const Shape*> PinnedRead::Shapes(const Terms& terms) const {
  std::vector<const Shape*> shapes;
  for (const Term& term : terms) shapes.push_back(&cut(term).blocks.shape);
  return shapes;
}

absl::Status PinnedRead::FetchTiles(const HistogramState& histogram, WorkerId holder,
                                    std::span<const uint64_t> tiles,
                                    std::vector<Word>& words) const {
  const auto request = [&](WorkerId /*holder*/) {
    worker_pb::CollectRequest message = NewRequest();
    message.mutable_tiles()->set_histogram(histogram.index);
    *message.mutable_tiles()->mutable_tiles() = ToProto(tiles);
    return message;
  };
  words.resize(tiles.size() * histogram.layout->tile_words());
  return Sum({request, CellFormat::Plain(histogram.layout->storage()), {holder}}, words);
}

worker_pb::CollectRequest PinnedRead::NewRequest() const {
  worker_pb::CollectRequest request;
  request.set_book(book_.number());
  return request;
}

absl::Status PinnedRead::Sum(const Job& job, std::span<Word> sum) const {
  return RetryWhileUnavailable(job, context_.patience,
                               [&](const PartialSumReducer::Job& merge, const CancelCheck& wait) {
                                 return context_.reducer.Sum(merge, sum, wait);
                               });
}

absl::StatusOr<bool> PinnedRead::AllReduce(const Job& job, std::span<Word> sum) const {
  bool done = false;
  const auto attempt = [&](const PartialSumReducer::Job& merge,
                           const CancelCheck& wait) -> absl::Status {
    if (!std::ranges::all_of(merge.holders, &WorkerHandle::has_gpu)) return absl::OkStatus();
    BF_ASSIGN_OR_RETURN(done, context_.reducer.AllReduce(merge, sum, wait));
    return absl::OkStatus();
  };
  BF_RETURN_IF_ERROR(RetryWhileUnavailable(job, context_.patience, attempt));
  return done;
}

absl::Status PinnedRead::RetryWhileUnavailable(const Job& job, absl::Duration patience,
                                               Attempt attempt) const {
  absl::Time give_up = absl::InfiniteFuture();
  while (true) {
    BF_RETURN_IF_ERROR(CheckHold());
    const absl::StatusOr<PartialSumReducer::Job> merge = Prepare(job);
    absl::Status status = merge.status();
    if (merge.ok()) {
      std::vector<WorkerPtr> workers = merge->holders;
      workers.insert(workers.end(), merge->ranks.begin(), merge->ranks.end());
      status = attempt(*merge, WhilePresent(std::move(workers)));
    }
    // A book that was closed or damaged meanwhile may have given anything, so that is checked last.
    const absl::Status go_on = wait_();
    if (absl::IsDeadlineExceeded(go_on) && !status.ok()) return {go_on.code(), status.message()};
    BF_RETURN_IF_ERROR(go_on);
    give_up = std::min(give_up, absl::Now() + patience);
    if (!absl::IsUnavailable(status) || absl::Now() >= give_up) return status;
    absl::SleepFor(kPollInterval);
  }
}

// A worker is looked up before it is waited for. If it registers again in between, it refuses the
// call, and so cannot answer before it has caught up.
absl::StatusOr<PartialSumReducer::Job> PinnedRead::Prepare(const Job& job) const {
  PartialSumReducer::Job merge = {.format = job.format};
  for (const WorkerId worker : job.holders) {
    BF_ASSIGN_OR_RETURN(const WorkerPtr member, context_.workers.FindPresent(worker));
    const absl::Status reached = cut_.hold->Await(worker, WhilePresent({member}));
    if (absl::IsUnavailable(reached)) return reached;
    BF_RETURN_IF_ERROR(Annotate(reached, "waiting for ", member->Describe()));
    merge.holders.push_back(member);
  }
  const size_t gpus = std::ranges::count_if(merge.holders, &WorkerHandle::has_gpu);
  if (gpus >= job.gpus_to_reduce) {
    // Holders or not, so that one communicator serves every read.
    for (const WorkerTable::Entry& worker : context_.workers.List()) {
      const auto holder = std::ranges::find(merge.holders, worker.member->id(), &WorkerHandle::id);
      const bool holds = holder != merge.holders.end();
      const WorkerPtr& member = holds ? *holder : worker.member;
      if (member->has_gpu() && (holds || !worker.away())) merge.ranks.push_back(member);
    }
    if (merge.ranks.size() < 2) merge.ranks.clear();
  }
  merge.request = [this, &job](WorkerId worker) {
    worker_pb::CollectRequest request = job.request(worker);
    if (std::ranges::count(job.holders, worker) > 0 && cut_.latest.contains(worker)) {
      *request.mutable_place() = cut_.latest.at(worker).ToProto();
    }
    return request;
  };
  return merge;
}

CancelCheck PinnedRead::WhilePresent(std::vector<WorkerPtr> workers) const {
  return [this, workers = std::move(workers)]() -> absl::Status {
    for (const WorkerPtr& worker : workers) {
      BF_RETURN_IF_ERROR(context_.workers.FindPresent(worker->id()).status());
    }
    return wait_();
  };
}

}  // namespace binfleet
