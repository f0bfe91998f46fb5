// Snapshot files: UHI plus a binfleet section. docs/cli.md describes the format.
#ifndef BINFLEET_CLIENT_FORMATS_SNAPSHOT_H_
#define BINFLEET_CLIENT_FORMATS_SNAPSHOT_H_

#include <functional>
#include <span>
#include <string>

#include "client/book.h"
#include "client/formats/json_writer.h"

namespace binfleet {

inline constexpr int kSnapshotVersion = 1;

// Writes one cut across the book. `path` changes only if this succeeds. If `interrupted` is set
// and returns true, the writing ends with CANCELLED.
absl::Status WriteSnapshot(const Book& book, const std::string& path,
                           const std::function<bool()>& interrupted = {});

// Writes a ledger as a list of {"name"} or {"name", "start", "stop"}.
void WriteLedger(std::span<const TaskKey> tasks, JsonWriter& json);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_SNAPSHOT_H_
