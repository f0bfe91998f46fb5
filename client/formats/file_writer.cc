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
  const size_t shelf = pile_.AddShelf(spec.storage);
  shelves_.push_back({shelf, HasNanBin(spec) ? pile_.AddShelf(spec.storage) : shelf});
  contents_.histograms.push_back(std::move(histogram));
  return absl::OkStatus();
}

absl::Status FileWriter::AddCells(size_t histogram, const Strip& strip) {
  const Spec& spec = contents_.histograms[histogram].spec();
  Shelves& shelves = shelves_[histogram];
  HistogramCells& cells = cells_[histogram];
  BF_ASSIGN_OR_RETURN(const uint64_t magnitude, MagnitudeOfCells(spec.storage, strip.words));
  BF_ASSIGN_OR_RETURN(shelves.magnitude, AddMagnitudes(shelves.magnitude, magnitude));
  if (shelves.exact == shelves.uhi) return Shelve(strip, shelves.uhi, cells.uhi);
  return ForEachCell(strip, spec.storage,
                     [&](std::span<uint64_t> bins, std::span<const Word> cell) {
                       if (LosesState(spec.storage) || IsFolded(spec, bins)) {
                         BF_RETURN_IF_ERROR(Shelve({bins, 0, cell}, shelves.exact, cells.exact));
                       }
                       if (!FoldBins(spec, bins)) return absl::OkStatus();
                       return Shelve({bins, 0, cell}, shelves.uhi, cells.uhi);
                     });
}

absl::Status FileWriter::Shelve(const Strip& strip, size_t shelf, SortedCells& cells) {
  const size_t cell_words = CellWords(cells.storage);
  uint64_t filled = 0;
  for (size_t at = 0; at < strip.words.size(); at += cell_words) {
    filled += IsEmpty(&strip.words[at], cell_words) ? 0 : 1;
  }
  cells.filled += filled;
  return cells.order.Place(strip, cells.storage,
                           [this, shelf](CellKey first, std::span<const Word> words) {
                             return pile_.Add(shelf, first, words);
                           });
}

absl::Status FileWriter::Write(const BookRef& book, std::vector<LedgerEntry> ledger,
                               const Watcher& watcher) {
  contents_.book = book.name;
  contents_.ledger = std::move(ledger);
  bool filled = false;
  for (size_t i = 0; i < cells_.size(); ++i) {
    const auto attach = [&](size_t shelf, SortedCells& cells) {
      cells.read = [this, shelf, &watcher](const KeyedSink& sink) {
        return pile_.Read(shelf, sink, watcher);
      };
    };
    if (shelves_[i].exact == shelves_[i].uhi) cells_[i].exact.filled = cells_[i].uhi.filled;
    attach(shelves_[i].uhi, cells_[i].uhi);
    attach(shelves_[i].exact, cells_[i].exact);
    const Spec& spec = contents_.histograms[i].spec();
    if (IsFixed(spec.storage)) RoundOnReading(spec, cells_[i].uhi);
    BF_ASSIGN_OR_RETURN(contents_.histograms[i].checksums, ComputeChecksums(spec, cells_[i]));
    filled = filled || cells_[i].uhi.filled > 0 || cells_[i].exact.filled > 0;
  }
  // An empty snapshot doubles nothing, so books that start from the same one can be merged.
  if (book.id != 0 && filled) AddSnapshotSources(book, contents_);
  return format_(contents_, cells_, *file_);
}

}  // namespace binfleet
