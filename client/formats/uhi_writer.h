// Histograms as UHI JSON. UHI has no NaN bin, so that bin is added to overflow, or left out where
// the axis has no overflow.
#ifndef BINFLEET_CLIENT_FORMATS_UHI_WRITER_H_
#define BINFLEET_CLIENT_FORMATS_UHI_WRITER_H_

#include <functional>
#include <span>

#include "client/formats/json_writer.h"
#include "client/histogram.h"
#include "core/task_key.h"

namespace binfleet {

// Takes a cell, and its bin on each axis.
using CellVisitor = std::function<void(std::span<const uint64_t> bins, const Word* cell)>;
// Visits the cells of a histogram that are not empty, each once, and in the same order each time.
using CellSource = std::function<absl::Status(const CellVisitor&)>;

// Whether a cell with these bins is one of those that UHI adds together or leaves out.
bool IsFolded(const Spec& spec, std::span<const uint64_t> bins);

// Each of these writes members of a histogram's object: the first "uhi_schema", "metadata" and
// "axes", and the others "storage".
void WriteUhiAxes(const Spec& spec, JsonWriter& json);
void WriteDenseStorage(Histogram histogram, JsonWriter& json);
absl::Status WriteSparseStorage(const Spec& spec, const CellSource& cells, JsonWriter& json);

// Writes a whole dense histogram.
void WriteUhi(Histogram histogram, JsonWriter& json);

// Writes a ledger as a list of {"name"} or {"name", "start", "stop"}.
void WriteLedger(std::span<const TaskKey> tasks, JsonWriter& json);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_WRITER_H_
