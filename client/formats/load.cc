#include <utility>

#include "client/formats/file_reader.h"
#include "client/formats/io/file.h"
#include "client/formats/snapshot.h"
#include "core/status.h"

namespace binfleet {
namespace {

using LoadedHistograms = std::vector<std::pair<std::string, Histogram>>;

absl::StatusOr<LoadedHistograms> LoadAll(const FileReader& file, const Watcher& watcher) {
  LoadedHistograms loaded;
  for (const StoredHistogram& stored : file.contents().histograms) {
    absl::StatusOr<HistogramBuilder> empty = HistogramBuilder::Create(stored.layout);
    BF_RETURN_IF_ERROR(file.AnnotateWithFile(empty.status(), loaded.size()));
    Histogram histogram = std::move(*empty).Finish();
    const Storage storage = histogram.spec.storage;
    const CellOrder order(ExtentsOf(histogram.spec));
    const KeyedSink add = [&](CellKey first, std::span<const Word> words) {
      const size_t at = static_cast<size_t>(first) * CellWords(storage);
      AddCells(storage, std::span(histogram.words).subspan(at), words);
      return absl::OkStatus();
    };
    BF_RETURN_IF_ERROR(file.ReadCells(
        loaded.size(), [&](const CellRow& row) { return order.Place(row, storage, add); },
        watcher));
    loaded.emplace_back(stored.name, std::move(histogram));
  }
  return loaded;
}

}  // namespace

absl::StatusOr<LoadedHistograms> LoadHistograms(const std::string& path, const Watcher& watcher) {
  BF_ASSIGN_OR_RETURN(const std::string folder, TemporaryFolder());
  BF_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(path, folder, watcher));
  return LoadAll(file, watcher);
}

absl::StatusOr<LoadedHistograms> LoadNamedHistograms(const std::string& path,
                                                     std::span<const std::string> names,
                                                     const Watcher& watcher) {
  if (names.empty()) return LoadedHistograms();
  BF_ASSIGN_OR_RETURN(const std::string folder, TemporaryFolder());
  BF_ASSIGN_OR_RETURN(const FileReader file,
                      FileReader::Open(path, folder, watcher, std::nullopt, names));
  return LoadAll(file, watcher);
}

absl::StatusOr<std::vector<std::pair<std::string, FilledCells>>> LoadFilledCells(
    const std::string& path, std::span<const std::string> names, const Watcher& watcher) {
  BF_ASSIGN_OR_RETURN(const std::string folder, TemporaryFolder());
  BF_ASSIGN_OR_RETURN(const FileReader file,
                      FileReader::Open(path, folder, watcher, std::nullopt, names));
  std::vector<std::pair<std::string, FilledCells>> loaded;
  for (const StoredHistogram& stored : file.contents().histograms) {
    FilledCellsBuilder builder(stored.layout);
    const auto add = [&](const CellRow& row) {
      return builder.AddRow(row.bins, row.axis, row.words);
    };
    BF_RETURN_IF_ERROR(file.ReadCells(loaded.size(), add, watcher));
    loaded.emplace_back(stored.name, std::move(builder).Finish());
  }
  return loaded;
}

}  // namespace binfleet
