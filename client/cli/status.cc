#include "client/cli/status.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/text.h"
#include "core/bytes.h"
#include "core/status.h"

namespace binfleet {
namespace {

// A commit that waits this long is worth a line in any fleet.
constexpr double kNotableLagSeconds = 1;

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

std::string DescribeFills(const FleetStatus::Fills& fills) {
  return absl::StrCat(FormatCount(fills.tasks, "task"), ", ", FormatCount(fills.rows, "row"), ", ",
                      FormatBytes(fills.bytes), "; ", FormatCount(fills.duplicates, "duplicate"),
                      ", ", FormatCount(fills.failures, "failure"));
}

// A single coordinator gets no table. Ends with an empty line, unless it is empty.
std::string FormatCoordinators(const std::vector<FleetStatus::Coordinator>& coordinators) {
  std::vector<std::vector<std::string>> rows = {
      {"COORDINATOR", "ROLE", "STAGED", "ROUTED", "STORE ERRORS"}};
  std::string troubles;
  for (const FleetStatus::Coordinator& one : coordinators) {
    rows.push_back({one.address, one.lead ? "lead" : "follower", FormatBytes(one.staged_bytes),
                    FormatBytes(one.routed_bytes),
                    FormatCount(static_cast<int64_t>(one.store_errors))});
    if (one.store_error.empty()) continue;
    absl::StrAppend(&troubles, "the store has failed coordinator ", Printable(one.address), ": ",
                    Printable(one.store_error), "\n");
  }
  const std::string text = (coordinators.size() > 1 ? FormatTable(rows) : "") + troubles;
  return text.empty() ? text : text + "\n";
}

// The rows on the database and the store, which an embedded fleet has only when in trouble.
void AddStorageFacts(const FleetStatus& status, std::vector<std::vector<std::string>>& facts) {
  const bool embedded = status.coordinators.size() <= 1 &&
                        !absl::StrContains(status.database, "://") &&
                        !absl::StrContains(status.store, "://");
  if (!embedded) {
    facts.push_back({"database", absl::StrCat(status.database, ", term ", status.term)});
    facts.push_back({"store", status.store});
  }
  if (!embedded || status.commit_lag_seconds >= kNotableLagSeconds) {
    facts.push_back(
        {"lag", absl::StrFormat("%.3f s to commit, %s to fold", status.commit_lag_seconds,
                                FormatCount(status.fold_lag_entries, "log record"))});
  }
}

std::string FormatWorkers(const std::vector<FleetStatus::Worker>& workers) {
  if (workers.empty()) return "no workers\n";
  std::vector<std::vector<std::string>> rows = {
      {"WORKER", "ADDRESS", "DEVICE", "STATE", "MEMORY", "MODEL"}};
  std::string troubles;
  for (const FleetStatus::Worker& worker : workers) {
    rows.push_back({absl::StrCat(worker.id), worker.address, worker.device, StateOf(worker),
                    FormatBytes(worker.memory_used) + " of " + FormatBytes(worker.memory_budget),
                    worker.model});
    if (worker.checkpoint_error.empty()) continue;
    absl::StrAppend(&troubles, "worker ", worker.id,
                    " cannot make a checkpoint: ", Printable(worker.checkpoint_error), "\n");
  }
  return FormatTable(rows) + troubles;
}

}  // namespace

void WriteStatusFields(const std::string& address, const FleetStatus& status, JsonWriter& json) {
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
  json.Key("checkpoint_bytes").Value(status.checkpoint_bytes);
  json.Key("unloaded_bytes").Value(status.unloaded_bytes);
  json.Key("fills").BeginObject();
  json.Key("tasks").Value(status.fills.tasks);
  json.Key("rows").Value(status.fills.rows);
  json.Key("bytes").Value(status.fills.bytes);
  json.Key("duplicates").Value(status.fills.duplicates);
  json.Key("failures").Value(status.fills.failures);
  json.EndObject();
  json.Key("uptime_seconds").Value(status.uptime_seconds);
  json.Key("http_url").Value(status.http_url);
  json.Key("coordinators").BeginArray();
  for (const FleetStatus::Coordinator& coordinator : status.coordinators) {
    json.BeginObject();
    json.Key("address").Value(coordinator.address);
    json.Key("lead").Value(coordinator.lead);
    json.Key("staged_bytes").Value(coordinator.staged_bytes);
    json.Key("routed_bytes").Value(coordinator.routed_bytes);
    json.Key("store_errors").Value(coordinator.store_errors);
    json.Key("store_error").Value(coordinator.store_error);
    json.EndObject();
  }
  json.EndArray();
  json.Key("database").Value(status.database);
  json.Key("store").Value(status.store);
  json.Key("term").Value(status.term);
  json.Key("commit_lag_seconds").Value(status.commit_lag_seconds);
  json.Key("fold_lag_entries").Value(status.fold_lag_entries);
}

std::string FormatStatus(const std::string& address, const FleetStatus& status,
                         const std::string& rates) {
  std::vector<std::vector<std::string>> facts = {
      {"fleet", address + ", version " + status.version}};
  if (!status.http_url.empty()) facts.push_back({"page", status.http_url});
  facts.push_back({"fills", DescribeFills(status.fills)});
  if (!rates.empty()) facts.push_back({"rates", rates});
  facts.push_back({"merges", DescribeMerges(status.merges)});
  facts.push_back({"staged", FormatBytes(status.staged_bytes)});
  facts.push_back({"backlog", FormatBytes(status.backlog_bytes)});
  facts.push_back(
      {"journal", status.durable ? FormatBytes(status.journal_bytes) : "none; nothing is kept"});
  if (status.durable) {
    facts.push_back({"saved", FormatBytes(status.checkpoint_bytes) + " in checkpoints"});
    facts.push_back({"unloaded", FormatBytes(status.unloaded_bytes)});
    AddStorageFacts(status, facts);
  }
  return FormatTable(facts) + "\n" + FormatCoordinators(status.coordinators) +
         FormatWorkers(status.workers);
}

absl::Status RunStatus(const Fleet& fleet, bool json) {
  BF_ASSIGN_OR_RETURN(const FleetStatus status, fleet.GetStatus());
  if (!json) return Print(FormatStatus(fleet.address(), status));
  return PrintJson([&](JsonWriter& out) {
    out.BeginObject();
    WriteStatusFields(fleet.address(), status, out);
    out.EndObject();
  });
}

}  // namespace binfleet
