// The commands that describe the fleet, its books and their ledgers.
#include "client/cli/commands.h"
#include "client/cli/text.h"
#include "client/formats/placement_name.h"
#include "client/formats/uhi_writer.h"
#include "core/bytes.h"
#include "core/status.h"

namespace binfleet {
namespace {

using Rows = std::vector<std::vector<std::string>>;

void WriteStatus(const std::string& address, const FleetStatus& status, JsonWriter& json) {
  json.BeginObject();
  json.Key("address").Value(address);
  json.Key("version").Value(status.version);
  json.Key("workers").BeginArray();
  for (const FleetStatus::Worker& worker : status.workers) {
    json.BeginObject();
    json.Key("id").Value(worker.id);
    json.Key("address").Value(worker.address);
    json.Key("device").Value(worker.device);
    json.Key("model").Value(worker.model);
    json.Key("memory_budget").Value(worker.memory_budget);
    json.Key("memory_used").Value(worker.memory_used);
    json.Key("away").Value(worker.away);
    json.Key("draining").Value(worker.draining);
    json.Key("checkpoint_error").Value(worker.checkpoint_error);
    json.EndObject();
  }
  json.EndArray();
  json.Key("merges").BeginObject();
  json.Key("nccl").Value(status.merges.nccl);
  json.Key("grpc").Value(status.merges.grpc);
  json.Key("nccl_ranks").Value(status.merges.nccl_ranks);
  json.Key("nccl_error").Value(status.merges.nccl_error);
  json.EndObject();
  json.Key("staged_bytes").Value(status.staged_bytes);
  json.Key("backlog_bytes").Value(status.backlog_bytes);
  json.Key("durable").Value(status.durable);
  json.Key("journal_bytes").Value(status.journal_bytes);
  json.EndObject();
}

const char* StateOf(const FleetStatus::Worker& worker) {
  if (worker.away) return "away";
  return worker.draining ? "draining" : "up";
}

std::string DescribeMerges(const FleetStatus::Merges& merges) {
  std::string text;
  if (merges.nccl > 0 || merges.nccl_ranks > 0) {
    text = absl::StrCat(FormatCount(merges.nccl), " by NCCL with ",
                        FormatCount(merges.nccl_ranks, "rank"), ", ");
  }
  absl::StrAppend(&text, FormatCount(merges.grpc), " over gRPC");
  if (!merges.nccl_error.empty()) absl::StrAppend(&text, "; NCCL is off: ", merges.nccl_error);
  return text;
}

void WriteBooks(const std::vector<BookSummary>& books, JsonWriter& json) {
  json.BeginArray();
  for (const BookSummary& book : books) {
    json.BeginObject();
    json.Key("name").Value(book.ref.name);
    json.Key("tasks").Value(book.tasks);
    json.Key("damage").Value(book.damage);
    json.Key("histograms").BeginArray();
    for (const BookSummary::Histogram& histogram : book.histograms) {
      json.BeginObject();
      json.Key("name").Value(histogram.name);
      json.Key("storage").Value(StorageName(histogram.storage));
      json.Key("placement").Value(PlacementName(histogram.placement));
      json.Key("cells").Value(histogram.cells);
      json.Key("bytes").Value(histogram.bytes);
      json.EndObject();
    }
    json.EndArray();
    json.EndObject();
  }
  json.EndArray();
}

}  // namespace

absl::Status RunStatus(const Fleet& fleet, bool json) {
  BF_ASSIGN_OR_RETURN(const FleetStatus status, fleet.GetStatus());
  if (json) return PrintJson([&](JsonWriter& out) { WriteStatus(fleet.address(), status, out); });
  Rows workers = {{"WORKER", "ADDRESS", "DEVICE", "STATE", "MEMORY", "MODEL"}};
  std::string troubles;
  for (const FleetStatus::Worker& worker : status.workers) {
    workers.push_back({absl::StrCat(worker.id), worker.address, worker.device, StateOf(worker),
                       FormatBytes(worker.memory_used) + " of " + FormatBytes(worker.memory_budget),
                       worker.model});
    if (worker.checkpoint_error.empty()) continue;
    absl::StrAppend(&troubles, "worker ", worker.id,
                    " cannot make a checkpoint: ", Printable(worker.checkpoint_error), "\n");
  }
  const Rows facts = {
      {"fleet", fleet.address() + ", version " + status.version},
      {"merges", DescribeMerges(status.merges)},
      {"staged", FormatBytes(status.staged_bytes)},
      {"backlog", FormatBytes(status.backlog_bytes)},
      {"journal", status.durable ? FormatBytes(status.journal_bytes) : "none; nothing is kept"}};
  return Print(FormatTable(facts) + "\n" +
               (status.workers.empty() ? "no workers\n" : FormatTable(workers)) + troubles);
}

absl::Status RunLs(const Fleet& fleet, bool json) {
  BF_ASSIGN_OR_RETURN(const std::vector<BookSummary> books, fleet.ListBooks());
  if (json) return PrintJson([&](JsonWriter& out) { WriteBooks(books, out); });
  if (books.empty()) return Print("no books\n");
  Rows rows = {{"HISTOGRAM", "STORAGE", "PLACEMENT", "CELLS", "MEMORY", "TASKS"}};
  std::string damage;
  for (const BookSummary& book : books) {
    for (const BookSummary::Histogram& histogram : book.histograms) {
      rows.push_back({book.ref.name + "/" + histogram.name, StorageName(histogram.storage),
                      PlacementName(histogram.placement), FormatCount(histogram.cells),
                      FormatBytes(histogram.bytes), FormatCount(book.tasks)});
    }
    if (book.damage.empty()) continue;
    damage += Printable(book.ref.name + " is damaged: " + book.damage) + "\n";
  }
  return Print(FormatTable(rows) + damage);
}

absl::Status RunTasks(const Fleet& fleet, const std::string& book, bool json) {
  BF_ASSIGN_OR_RETURN(const Book opened, fleet.OpenBook({book}));
  BF_ASSIGN_OR_RETURN(const std::vector<TaskKey> tasks, opened.ListTasks());
  if (json) return PrintJson([&](JsonWriter& out) { WriteLedger(tasks, out); });
  std::string text;
  for (const TaskKey& task : tasks) {
    text += Printable(task.name);
    if (task.range) absl::StrAppend(&text, " [", task.range->start, ", ", task.range->stop, ")");
    text += '\n';
  }
  return Print(text);
}

}  // namespace binfleet
