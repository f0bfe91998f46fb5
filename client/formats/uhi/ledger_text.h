// A ledger as strings of JSON, since UHI allows only flat values in writer_info.
#ifndef BINFLEET_CLIENT_FORMATS_UHI_LEDGER_TEXT_H_
#define BINFLEET_CLIENT_FORMATS_UHI_LEDGER_TEXT_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/io/json_writer.h"
#include "core/ledger_entry.h"

namespace binfleet {

// The members are named after their keys in the binfleet section. Version 1 has only the first.
struct LedgerText {
  std::string ledger;
  std::string sources = "[]";
  std::string filled = "[]";
  // These two are left out of a file if they are empty.
  std::string number_fields = "[]";
  std::string scopes = "[]";
};

// An entry's scope is left out if it is `whole_file`.
LedgerText EncodeLedgerText(std::span<const LedgerEntry> entries, const TaskScope& whole_file);

// Gives the tasks, and then the sources.
absl::StatusOr<std::vector<LedgerEntry>> DecodeLedgerText(const LedgerText& text);

// Writes keys alone, as a list of {"name"} or {"name", "start", "stop"}.
void WriteLedger(std::span<const TaskKey> tasks, JsonWriter& json);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_LEDGER_TEXT_H_
