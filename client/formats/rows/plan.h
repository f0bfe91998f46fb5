#ifndef BINFLEET_CLIENT_FORMATS_ROWS_PLAN_H_
#define BINFLEET_CLIENT_FORMATS_ROWS_PLAN_H_

#include <optional>
#include <string>
#include <vector>

#include "client/book.h"
#include "client/formats/csv/reader.h"

namespace binfleet {

// Which histograms a file fills, and from which columns besides those named after their axes.
struct FillColumns {
  std::vector<std::string> histograms;  // None means all.
  std::optional<std::string> weight;
  std::optional<std::string> sample;  // For the means among the histograms.
};

// Connects the histograms of a book with the columns of a file.
class FillPlan {
 public:
  static absl::StatusOr<FillPlan> Create(const Book& book, const FillColumns& columns);

  const std::vector<CsvRequest>& requests() const { return requests_; }

  bool whole_book() const { return whole_book_; }
  std::vector<std::string> histograms() const;

  // Text that is equal for two plans if they take weights and samples from the same columns of a
  // file with this header, and optionally choose the same histograms. It is empty for the defaults.
  // Ledgers keep its hash, so it cannot change.
  std::string DescribeColumns(const CsvHeader& header, bool with_histograms) const;

  // Adds the reader's rows to every histogram.
  absl::Status AddRows(const CsvReader& reader, Task& task) const;

  // The requests that a histogram takes: those of its axes, and then its weight and its sample.
  // Histograms are numbered as in histograms().
  std::vector<size_t> RequestsOf(size_t histogram) const;
  // Adds rows to one histogram, with `columns` in that order.
  absl::Status AddRows(size_t histogram, size_t rows, std::vector<Coordinate> columns,
                       Task& task) const;

 private:
  // The numbers are positions in requests_.
  struct Target {
    std::string histogram;
    std::vector<size_t> axes;
    std::optional<size_t> weight;
    std::optional<size_t> sample;
  };

  FillPlan() = default;
  absl::Status AddTarget(const Booking& booking, const FillColumns& columns);
  size_t Request(CsvRequest request);

  std::vector<CsvRequest> requests_;
  std::vector<Target> targets_;
  bool whole_book_ = true;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_ROWS_PLAN_H_
