// Describes histograms in UHI's words, and writes those in memory as JSON.
#ifndef BINFLEET_CLIENT_FORMATS_UHI_WRITER_H_
#define BINFLEET_CLIENT_FORMATS_UHI_WRITER_H_

#include <functional>
#include <span>

#include "client/formats/contents.h"
#include "client/formats/json_writer.h"
#include "client/histogram.h"
#include "nlohmann/json_fwd.hpp"

namespace binfleet {

// One histogram of a snapshot, less its cells.
nlohmann::json Describe(const Contents& contents, size_t position);

// Writes further members of the object that has this key, such as the arrays of "storage".
using MemberWriter = std::function<void(absl::string_view object)>;
void WriteDescription(const Contents& contents, size_t position, const MemberWriter& add,
                      JsonWriter& json);

void WriteField(Storage storage, size_t field, std::span<const Word> cell, JsonWriter& json);
// The members of "storage" that hold cells. The histogram has no NaN bins.
void WriteDenseArrays(const Histogram& histogram, JsonWriter& json);

// Writes a whole dense histogram, with its NaN bins folded.
void WriteUhi(Histogram histogram, JsonWriter& json);

// Writes a ledger as a list of {"name"} or {"name", "start", "stop"}.
void WriteLedger(std::span<const TaskKey> tasks, JsonWriter& json);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_WRITER_H_
