#ifndef BINFLEET_CLIENT_FORMATS_FILE_WRITER_H_
#define BINFLEET_CLIENT_FORMATS_FILE_WRITER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "client/formats/cells/external_cell_sorter.h"
#include "client/formats/cells/sorted_cells.h"
#include "client/formats/io/file.h"
#include "client/formats/io/watcher.h"
#include "client/formats/uhi/contents.h"
#include "core/book_ref.h"

namespace binfleet {

// Writes a snapshot file, of cells that come in any order. A cell that comes again is added up.
// Memory is bounded, but for labels and the ledger; the rest waits in a scratch file.
class FileWriter {
 public:
  // The name chooses the format. The file stays as it was until Commit succeeds.
  static absl::StatusOr<std::unique_ptr<FileWriter>> Create(const std::string& path);

  // The folder of the file. There must be room there anyway; /tmp is often small, or in memory.
  std::string scratch_folder() const { return file_->folder(); }

  absl::Status AddHistogram(StoredHistogram histogram);
  // Histograms are numbered as they were added. Refuses cells that could wrap.
  absl::Status AddCells(size_t histogram, const CellRow& row);
  // Call this between inputs that hold the same cells, to bound the scratch file.
  absl::Status Compact(const Watcher& watcher) { return sorter_.Compact(watcher); }

  void MarkUnfinished() { contents_.unfinished = true; }

  // Writes the file under a temporary name. A `book` with an id is the one that the cells were read
  // from. It joins the ledger as their source, unless `all_keyed` says that each of its tasks had a
  // key, and the ledger can compare them all.
  absl::Status Write(const BookRef& book, std::vector<LedgerEntry> ledger, const Watcher& watcher,
                     bool all_keyed = false);
  const std::vector<LedgerEntry>& ledger() const { return contents_.ledger; }

  absl::Status Commit() { return file_->Commit(); }

 private:
  using Format = absl::Status (*)(const Contents&, std::span<const HistogramCells>, PendingFile&);
  struct Partitions {
    size_t uhi;
    size_t exact;  // The same, unless there is a NaN bin.
    uint64_t magnitude = 0;
  };

  FileWriter(Format format, std::unique_ptr<PendingFile> file)
      : format_(format), file_(std::move(file)), sorter_(file_->folder()) {}

  absl::Status AddToPartition(const CellRow& row, size_t partition, const SortedCells& cells);

  const Format format_;
  const std::unique_ptr<PendingFile> file_;
  ExternalCellSorter sorter_;
  Contents contents_;
  std::vector<HistogramCells> cells_;
  std::vector<Partitions> partitions_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_FILE_WRITER_H_
