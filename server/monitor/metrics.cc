// Dashboards and alerts depend on these names and labels, so they can be added to and never
// changed.
#include "server/monitor/metrics.h"

#include <functional>
#include <limits>
#include <utility>

#include "core/version.h"
#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"
#include "server/monitor/book_progress.h"

namespace binfleet {
namespace {

using prometheus::MetricType;

// The library's registry would keep a second copy of every number, and series for deleted books.
class Exposition {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  // Starts a family. The samples that follow belong to it.
  Exposition& Counter(const char* name, const char* help) {
    return Begin(name, help, MetricType::Counter);
  }
  Exposition& Gauge(const char* name, const char* help) {
    return Begin(name, help, MetricType::Gauge);
  }

  template <typename Number>
  Exposition& Sample(Number value, Labels labels = {}) {
    prometheus::ClientMetric& metric = families_.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
    return *this;
  }

  void Histogram(const char* name, const char* help, const Durations& durations) {
    Begin(name, help, MetricType::Histogram);
    auto& histogram = families_.back().metric.emplace_back().histogram;
    const auto& bounds = Durations::kUpperBounds;
    for (size_t i = 0; i <= bounds.size(); ++i) {
      histogram.sample_count += durations.count(i);
      histogram.bucket.push_back(
          {histogram.sample_count,
           i < bounds.size() ? bounds[i] : std::numeric_limits<double>::infinity()});
    }
    histogram.sample_sum = durations.total_seconds();
  }

  std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  Exposition& Begin(const char* name, const char* help, MetricType type) {
    families_.push_back({name, help, type});
    return *this;
  }

  std::vector<prometheus::MetricFamily> families_;
};

void AddFills(const FillActivity& fills, Exposition& out) {
  out.Counter("binfleet_tasks_total", "Attempts at tasks, by how they ended.")
      .Sample(fills.tasks.value(), {{"outcome", "counted"}})
      .Sample(fills.duplicates.value(), {{"outcome", "duplicate"}})
      .Sample(fills.failures.value(), {{"outcome", "failed"}});
  out.Counter("binfleet_filled_rows_total", "Rows of counted tasks, once for each histogram.")
      .Sample(fills.rows.value());
  out.Counter("binfleet_filled_bytes_total", "Size of the messages of counted tasks.")
      .Sample(fills.bytes.value());
  out.Histogram("binfleet_commit_duration_seconds",
                "Time to commit a counted task, with the sync of the journal.", fills.commits);
}

void AddReads(const ReadActivity& reads, const v1::FleetStatus::Merges& merges, Exposition& out) {
  out.Histogram("binfleet_read_duration_seconds",
                "Time of clients' reads and likelihoods that succeeded.", reads.successes);
  out.Counter("binfleet_read_failures_total", "Clients' reads and likelihoods that failed.")
      .Sample(reads.failures.value());
  out.Counter("binfleet_merges_total", "Pieces of reads that were summed over workers.")
      .Sample(merges.nccl(), {{"method", "nccl"}})
      .Sample(merges.grpc(), {{"method", "grpc"}});
  out.Gauge("binfleet_nccl_ranks", "Ranks in the NCCL communicator.").Sample(merges.nccl_ranks());
  out.Gauge("binfleet_nccl_failing", "1 while GPU workers merge over gRPC because NCCL failed.")
      .Sample(!merges.nccl_error().empty());
}

void AddQueues(const v1::FleetStatus& status, const CoordinatorOptions& options, Exposition& out) {
  out.Gauge("binfleet_staged_limit_bytes", "The --staging-limit.").Sample(options.staging_limit);
  out.Gauge("binfleet_backlog_bytes", "Committed tasks that workers have yet to apply.")
      .Sample(status.backlog_bytes());
  out.Gauge("binfleet_backlog_limit_bytes", "The --backlog-limit.").Sample(options.backlog_limit);
  out.Gauge("binfleet_checkpoint_bytes", "Checkpoints in the store.")
      .Sample(status.checkpoint_bytes());
  out.Gauge("binfleet_unloaded_bytes", "Cells that are in no worker's memory.")
      .Sample(status.unloaded_bytes());
  out.Gauge("binfleet_journal_bytes", "The log, with its segments.").Sample(status.journal_bytes());
  out.Gauge("binfleet_journal_limit_bytes", "The --journal-limit.").Sample(options.journal_limit);
}

// What each coordinator has of its own.
void AddCoordinator(const v1::FleetStatus::Coordinator& self, Exposition& out) {
  out.Gauge("binfleet_build_info", "1, with the coordinator's version.")
      .Sample(1, {{"version", kVersion}});
  out.Gauge("binfleet_lead", "1 if this coordinator leads.").Sample(self.lead());
  out.Gauge("binfleet_staged_bytes", "Memory of its open tasks.").Sample(self.staged_bytes());
  out.Counter("binfleet_routed_bytes_total", "Messages of the counted tasks that it has routed.")
      .Sample(self.routed_bytes());
  out.Counter("binfleet_store_errors_total", "Its requests to the store that have failed.")
      .Sample(self.store_errors());
}

void AddLog(const v1::FleetStatus& status, Exposition& out) {
  out.Gauge("binfleet_coordinators", "The lead and its followers.")
      .Sample(status.coordinators_size());
  out.Gauge("binfleet_term", "How often a coordinator has taken the lead.").Sample(status.term());
  out.Gauge("binfleet_commit_lag_seconds", "The wait of the oldest entry that is not durable yet.")
      .Sample(status.commit_lag_seconds());
  out.Gauge("binfleet_fold_lag_entries", "Entries of the log that the tables do not have yet.")
      .Sample(status.fold_lag_entries());
}

void AddWorkers(const v1::FleetStatus& status, Exposition& out) {
  using Worker = v1::FleetStatus::Worker;
  out.Gauge("binfleet_worker_info", "1, with where each worker runs.");
  for (const Worker& worker : status.workers()) {
    out.Sample(1, {{"worker", absl::StrCat(worker.id())},
                   {"address", worker.address()},
                   {"device", worker.device()},
                   {"model", worker.model()}});
  }
  const auto add = [&](const char* name, const char* help, const auto& value_of) {
    out.Gauge(name, help);
    for (const Worker& worker : status.workers()) {
      out.Sample(std::invoke(value_of, worker), {{"worker", absl::StrCat(worker.id())}});
    }
  };
  add("binfleet_worker_up", "0 while the worker misses its heartbeats.",
      [](const Worker& worker) { return !worker.away(); });
  add("binfleet_worker_draining", "1 while its cells move to the others.", &Worker::draining);
  add("binfleet_worker_checkpoint_failing", "1 if its latest checkpoint failed.",
      [](const Worker& worker) { return !worker.checkpoint_error().empty(); });
  add("binfleet_worker_memory_used_bytes", "Memory that its cells take.", &Worker::memory_used);
  add("binfleet_worker_memory_budget_bytes", "Memory that its cells may take.",
      &Worker::memory_budget);
}

void AddBooks(const std::vector<BookPtr>& books, Exposition& out) {
  std::vector<BookProgress> progress;
  progress.reserve(books.size());
  for (const BookPtr& book : books) progress.emplace_back(*book);
  const auto add = [&](const char* name, const char* help, auto member) {
    out.Gauge(name, help);
    for (size_t i = 0; i < books.size(); ++i) {
      out.Sample(progress[i].*member, {{"book", books[i]->ref().name}});
    }
  };
  add("binfleet_book_tasks", "Tasks that the book holds.", &BookProgress::tasks);
  add("binfleet_book_memory_bytes", "Memory of its cells on all workers.", &BookProgress::bytes);
  add("binfleet_book_damaged", "1 if it has lost cells.", &BookProgress::damaged);
}

}  // namespace

std::string FormatMetrics(const Coordinator& coordinator, const std::vector<BookPtr>& books) {
  const v1::FleetStatus status = coordinator.Describe();
  Exposition out;
  AddCoordinator(status.coordinators(0), out);
  AddLog(status, out);
  out.Gauge("binfleet_uptime_seconds", "Time since it took the lead.")
      .Sample(status.uptime_seconds());
  AddFills(coordinator.fills, out);
  AddReads(coordinator.reads, status.merges(), out);
  AddQueues(status, coordinator.options, out);
  out.Gauge("binfleet_read_bytes", "Memory that large reads have reserved.")
      .Sample(coordinator.read_scheduler.reserved_bytes());
  out.Gauge("binfleet_spilled_bytes", "Open tasks and unsent answers on disk.")
      .Sample(coordinator.spill_file.bytes());
  AddWorkers(status, out);
  AddBooks(books, out);
  return out.text();
}

std::string FormatMetrics(const v1::FleetStatus::Coordinator& follower) {
  Exposition out;
  AddCoordinator(follower, out);
  return out.text();
}

}  // namespace binfleet
