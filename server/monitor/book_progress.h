#ifndef BINFLEET_SERVER_MONITOR_BOOK_PROGRESS_H_
#define BINFLEET_SERVER_MONITOR_BOOK_PROGRESS_H_

#include <cstdint>
#include <string>

#include "server/coordinator/books/book_description.h"

namespace binfleet {

// How far a book has come, over all its histograms.
struct BookProgress {
  explicit BookProgress(const BookState& book) {
    const v1::BookSummary summary = SummarizeBook(book);
    tasks = summary.tasks();
    revision = summary.ref().revision();
    histograms = summary.histograms_size();
    for (const v1::BookSummary::Histogram& one : summary.histograms()) {
      bytes += one.bytes();
      incomplete += one.tasks() < tasks ? 1 : 0;
    }
    trouble = summary.damage();
    damaged = absl::IsDataLoss(book.health());
  }

  uint64_t tasks = 0;
  uint64_t bytes = 0;
  uint64_t revision = 0;
  uint64_t histograms = 0;
  uint64_t incomplete = 0;  // Histograms that not all tasks have filled.
  std::string trouble;      // Why it cannot be read, which may be only that it is being restored.
  bool damaged = false;     // It has lost cells.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MONITOR_BOOK_PROGRESS_H_
