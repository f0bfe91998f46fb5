#include "client/formats/file_writer.h"

#include <utility>

#include "absl/strings/match.h"
#include "client/formats/hdf5/file_writer.h"
#include "client/formats/json/file_writer.h"
#include "client/formats/sources.h"
#include "client/formats/uhi/checksum.h"
#include "client/formats/uhi/fields.h"
#include "core/batch.h"
#include "core/reproducible.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Blocks of this size are worth chunks of their own, and so are kept together.
constexpr uint64_t kLargeBlockCells = 4096;

void RoundOnReading(const Spec& spec, SortedCells& cells) {
  cells.storage = RoundedStorage(spec.storage);
  cells.read = [&spec, read = std::move(cells.read)](const KeyedSink& sink) {
    std::vector<Word> rounded;
    return read([&](CellKey first, std::span<const Word> words) {
      rounded.resize(words.size() / CellWords(spec.storage) *
                     CellWords(RoundedStorage(spec.storage)));
      RoundSums(spec, words, rounded.data());
      return sink(first, rounded);
    });
  };
}

}  // namespace

absl::StatusOr<std::unique_ptr<FileWriter>> FileWriter::Create(const std::string& path) {
  const bool json = absl::EndsWithIgnoreCase(path, ".json");
  if (!json && !absl::EndsWithIgnoreCase(path, ".h5") && !absl::EndsWithIgnoreCase(path, ".hdf5")) {
    return Invalid("the name of a snapshot must end in .h5, .hdf5 or .json, and '", path,
                   "' does not");
  }
  BF_ASSIGN_OR_RETURN(std::unique_ptr<PendingFile> file, PendingFile::Create(path));
  return std::unique_ptr<FileWriter>(
      new FileWriter(json ? WriteJsonFile : WriteHdf5File, std::move(file)));
}

absl::Status FileWriter::AddHistogram(StoredHistogram histogram) {
  const Spec& spec = histogram.spec();
  const double count = CountCells(ExtentsOf(spec));
  if (count > 0x1p127) {
    return Invalid("the axes of histogram '", histogram.name, "' span more than 2^127 cells");
  }
  std::span<const size_t> leading;
  if (count > kSmallCells && histogram.layout->cells_per_block() >= kLargeBlockCells) {
    leading = histogram.layout->growing_axes();
  }
  std::vector<uint64_t> folded = ExtentsOf(WithoutNanBins(spec));
  const bool small = CountCells(folded) <= kSmallCells;
  cells_.push_back({{spec.storage, CellOrder(folded, small ? leading.first(0) : leading)},
                    {spec.storage, CellOrder(ExtentsOf(spec), leading)}});
  const size_t partition = sorter_.AddPartition(spec.storage);
  partitions_.push_back(
      {partition, HasNanBin(spec) ? sorter_.AddPartition(spec.storage) : partition});
  contents_.histograms.push_back(std::move(histogram));
  return absl::OkStatus();
}

absl::Status FileWriter::AddCells(size_t histogram, const CellRow& row) {
  const Spec& spec = contents_.histograms[histogram].spec();
  Partitions& partitions = partitions_[histogram];
  HistogramCells& cells = cells_[histogram];
  BF_ASSIGN_OR_RETURN(const uint64_t magnitude, MagnitudeOfCells(spec.storage, row.words));
  BF_ASSIGN_OR_RETURN(partitions.magnitude, AddMagnitudes(partitions.magnitude, magnitude));
  if (partitions.exact == partitions.uhi) return AddToPartition(row, partitions.uhi, cells.uhi);
  return ForEachCell(row, spec.storage, [&](std::span<uint64_t> bins, std::span<const Word> cell) {
    if (LosesState(spec.storage) || IsFolded(spec, bins)) {
      BF_RETURN_IF_ERROR(AddToPartition({bins, 0, cell}, partitions.exact, cells.exact));
    }
    if (!FoldBins(spec, bins)) return absl::OkStatus();
    return AddToPartition({bins, 0, cell}, partitions.uhi, cells.uhi);
  });
}

absl::Status FileWriter::AddToPartition(const CellRow& row, size_t partition,
                                        const SortedCells& cells) {
  return cells.order.Place(row, cells.storage,
                           [this, partition](CellKey first, std::span<const Word> words) {
                             return sorter_.Add(partition, first, words);
                           });
}

absl::Status FileWriter::Write(const BookRef& book, std::vector<LedgerEntry> ledger,
                               const Watcher& watcher, bool all_keyed) {
  contents_.book = book.name;
  contents_.ledger = std::move(ledger);
  bool filled = false;
  for (size_t i = 0; i < cells_.size(); ++i) {
    const auto attach = [&](size_t partition, SortedCells& cells) {
      cells.read = [this, partition, &watcher](const KeyedSink& sink) {
        return sorter_.Read(partition, sink, watcher);
      };
    };
    attach(partitions_[i].uhi, cells_[i].uhi);
    attach(partitions_[i].exact, cells_[i].exact);
    const Spec& spec = contents_.histograms[i].spec();
    if (IsFixed(spec.storage)) RoundOnReading(spec, cells_[i].uhi);
    BF_ASSIGN_OR_RETURN(contents_.histograms[i].checksums, SurveyCells(spec, cells_[i]));
    filled = filled || cells_[i].uhi.filled > 0 || cells_[i].exact.filled > 0;
  }
  // An empty snapshot cannot be counted twice, so books that start from the same one can be merged.
  if (book.id != 0 && filled && !(all_keyed && AreComparable(contents_.ledger))) {
    AddSnapshotSources(book, contents_);
  }
  return format_(contents_, cells_, *file_);
}

}  // namespace binfleet
