#include "client/formats/snapshot.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "client/formats/placement_name.h"
#include "client/formats/spooled_cut.h"
#include "client/formats/uhi_names.h"
#include "client/formats/uhi_writer.h"
#include "core/status.h"

namespace binfleet {
namespace {

// boost-histogram reads dense storage alone, so whatever is small stays dense.
constexpr int kSnapshotVersion = 1;
constexpr double kMaxDenseCells = 1 << 20;
// Base64 pieces join only at multiples of three bytes.
constexpr size_t kBase64Bytes = size_t{3} << 12;

absl::Status WriteStorage(const Spec& spec, const CellSource& cells, JsonWriter& json) {
  double count = 1;  // It may be beyond 64 bits.
  for (const Axis& axis : spec.axes) count *= static_cast<double>(axis.extent());
  if (count > kMaxDenseCells) return WriteSparseStorage(spec, cells, json);
  const size_t words = CellWords(spec.storage);
  Histogram dense = {spec, std::vector<Word>(static_cast<size_t>(count) * words)};
  BF_RETURN_IF_ERROR(cells([&](std::span<const uint64_t> bins, const Word* cell) {
    std::copy_n(cell, words, &dense.words[dense.Cell(bins) - dense.words.data()]);
  }));
  WriteDenseStorage(std::move(dense), json);
  return absl::OkStatus();
}

// Writes the cells whose state cannot be worked out from the UHI storage.
absl::Status WriteExactCells(const Spec& spec, const CellSource& cells, JsonWriter& json) {
  if (!IsMean(spec.storage) && std::ranges::none_of(spec.axes, &Axis::nanflow)) {
    return absl::OkStatus();
  }
  json.Key("cells").BeginString();
  std::string bytes;
  BF_RETURN_IF_ERROR(cells([&](std::span<const uint64_t> bins, const Word* cell) {
    if (!IsMean(spec.storage) && !IsFolded(spec, bins)) return;
    bytes.append(reinterpret_cast<const char*>(bins.data()), bins.size_bytes());
    bytes.append(reinterpret_cast<const char*>(cell), CellWords(spec.storage) * sizeof(Word));
    if (bytes.size() < kBase64Bytes) return;
    json.AppendString(absl::Base64Escape({bytes.data(), kBase64Bytes}));
    bytes.erase(0, kBase64Bytes);
  }));
  json.AppendString(absl::Base64Escape(bytes));
  json.EndString();
  return absl::OkStatus();
}

// UHI allows only flat values in writer_info, so the ledger is JSON within a string.
absl::Status WriteLedgerAsString(std::span<const TaskKey> tasks, JsonWriter& json) {
  json.BeginString();
  JsonWriter inner([&](absl::string_view text) {
    json.AppendString(text);
    return json.status();
  });
  WriteLedger(tasks, inner);
  BF_RETURN_IF_ERROR(inner.Flush());
  json.EndString();
  return absl::OkStatus();
}

absl::Status WriteHistogram(const Book& book, SpooledCut& cut, size_t position, JsonWriter& json) {
  const SpooledCut::Result& result = cut.results()[position];
  const Spec& spec = result.layout->spec();
  const CellSource cells = std::bind_front(&SpooledCut::VisitCells, &cut, std::cref(result));
  json.Key(result.name).BeginObject();
  WriteUhiAxes(spec, json);
  BF_RETURN_IF_ERROR(WriteStorage(spec, cells, json));
  json.Key("writer_info").BeginObject();
  json.Key(kBinfleetSection).BeginObject();
  json.Key("snapshot_version").Value(kSnapshotVersion);
  json.Key("placement").Value(PlacementName(book.histograms()[position].placement));
  BF_RETURN_IF_ERROR(WriteExactCells(spec, cells, json));
  // Every top-level key must be a histogram, so the first carries what belongs to the book.
  if (position == 0) {
    json.Key("book").Value(book.ref().name);
    json.Key("histograms").Value(cut.results().size());
    BF_RETURN_IF_ERROR(WriteLedgerAsString(cut.tasks(), json.Key("ledger")));
  }
  json.EndObject();
  json.EndObject();
  json.EndObject();
  return json.status();
}

}  // namespace

void WriteLedger(std::span<const TaskKey> tasks, JsonWriter& json) {
  json.BeginArray();
  for (const TaskKey& task : tasks) {
    json.BeginObject();
    json.Key("name").Value(task.name);
    if (task.range) {
      json.Key("start").Value(task.range->start);
      json.Key("stop").Value(task.range->stop);
    }
    json.EndObject();
  }
  json.EndArray();
}

absl::Status WriteSnapshot(const Book& book, const std::string& path,
                           const Watcher& watcher) {
  const auto& interrupted = watcher.interrupted;
  if (!absl::EndsWithIgnoreCase(path, ".json")) {
    return Invalid("the name of a snapshot must end in .json, and '", path, "' does not");
  }
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<PendingFile> file, PendingFile::Create(path));
  // Beside the output, where there must be room anyway; /tmp is often small, or in memory.
  BF_ASSIGN_OR_RETURN(File scratch,
                      File::Scratch(std::filesystem::path(path).replace_filename(".")));
  SpooledCut cut(std::move(scratch));
  BF_RETURN_IF_ERROR(book.Read({}, /*with_tasks=*/true, cut));
  JsonWriter json([&](absl::string_view text) {
    return interrupted && interrupted() ? absl::CancelledError("interrupted") : file->Write(text);
  });
  json.BeginObject();
  for (size_t i = 0; i < cut.results().size(); ++i) {
    BF_RETURN_IF_ERROR(WriteHistogram(book, cut, i, json));
  }
  json.EndObject();
  BF_RETURN_IF_ERROR(json.Flush());
  BF_RETURN_IF_ERROR(file->Write("\n"));
  return file->Commit();
}

}  // namespace binfleet
