#ifndef BINFLEET_CLIENT_FORMATS_CUT_WRITER_H_
#define BINFLEET_CLIENT_FORMATS_CUT_WRITER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/bin_decoder.h"
#include "client/book.h"
#include "client/formats/file_writer.h"
#include "client/formats/io/progress_counter.h"

namespace binfleet {

// Passes a read of a whole book on to a file. The histograms come in the order of `bookings`.
// If the read starts again, `file` is replaced by a new one for `path`.
class CutWriter : public ReadSink {
 public:
  CutWriter(std::vector<Booking> bookings, std::string path, std::unique_ptr<FileWriter>& file,
            const Watcher& watcher)
      : bookings_(std::move(bookings)),
        path_(std::move(path)),
        file_(file),
        progress_(watcher, std::nullopt) {}

  bool restarts() const override { return true; }
  absl::Status OnHistogram(const std::string& name, std::shared_ptr<const Layout> layout) override;
  absl::Status OnBlocks(std::span<const BlockLabels> blocks) override;
  absl::Status OnCells(const Sums& cells) override;
  absl::Status OnLedger(std::span<const LedgerEntry> entries) override;

  std::vector<LedgerEntry> TakeLedger() { return std::move(ledger_); }

 private:
  const std::vector<Booking> bookings_;
  const std::string path_;
  std::unique_ptr<FileWriter>& file_;
  ProgressCounter progress_;
  size_t histograms_ = 0;
  std::vector<LedgerEntry> ledger_;
  std::optional<BinDecoder> decoder_;  // For the latest histogram.
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_CUT_WRITER_H_
