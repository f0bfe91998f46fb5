// Ledger entries and tasks' options, to and from their messages.
#ifndef BINFLEET_PROTO_LEDGER_CODEC_H_
#define BINFLEET_PROTO_LEDGER_CODEC_H_

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "binfleet/v1/fleet.pb.h"
#include "core/label_selection.h"
#include "core/ledger_entry.h"
#include "core/ledger_tables.h"

namespace binfleet {

v1::TaskOptions ToProto(const TaskOptions& options);
TaskOptions FromProto(const v1::TaskOptions& message);

using AxisLabelsList = google::protobuf::RepeatedPtrField<v1::AxisLabels>;
AxisLabelsList ToProto(const LabelSelection& selection);
absl::StatusOr<LabelSelection> FromProto(const AxisLabelsList& axes);

v1::NamedNumber ToProto(const NamedNumber& number);
absl::StatusOr<NamedNumber> FromProto(const v1::NamedNumber& message);

// `declared` holds what the earlier parts of the same call or log declared, and gains this
// part's. Returns about how many bytes were appended.
size_t AppendEntry(const LedgerEntry& entry, LedgerTables& declared, v1::LedgerPart& part);
// Declares one of an entry's histograms ahead of the entry, unless it has been declared.
size_t AppendDeclaration(const std::shared_ptr<const FilledHistogram>& filled,
                         LedgerTables& declared, v1::LedgerPart& part);
absl::StatusOr<std::vector<LedgerEntry>> FromProto(const v1::LedgerPart& part,
                                                   LedgerTables& declared);
// The same, one entry at a time.
absl::Status ForEachEntry(const v1::LedgerPart& part, LedgerTables& declared,
                          absl::FunctionRef<absl::Status(LedgerEntry)> visit);

}  // namespace binfleet

#endif  // BINFLEET_PROTO_LEDGER_CODEC_H_
