#include "client/cli/status.h"

#include <vector>

#include "client/cli/commands.h"
#include "client/cli/text.h"
#include "core/bytes.h"
#include "core/status.h"

namespace binfleet {
namespace {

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
  }
  return FormatTable(facts) + "\n" + FormatWorkers(status.workers);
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
