#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_SCHEMA_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_SCHEMA_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/booked_histogram.h"
#include "core/label_selection.h"
#include "server/coordinator/placement/histogram_state.h"

namespace binfleet {

using HistogramPtr = std::shared_ptr<HistogramState>;

// A change to a book's histograms or labels. It has one of `added`, `removed`, `reset`, `dropped`.
struct BookEdit {
  std::vector<ValidatedBooking> added;
  uint64_t booker = 0;
  std::vector<std::string> removed;
  std::vector<std::string> reset;
  LabelSelection dropped;
  uint64_t nonce = 0;
};

// The histograms of one revision of a book, and what the edits so far took away. Each edit makes a
// new schema, so tasks and reads need no lock to use theirs. Immutable.
class BookSchema {
 public:
  using MakeHistogram = absl::FunctionRef<HistogramPtr(const ValidatedBooking&, uint32_t index)>;

  // Revision 1.
  BookSchema(std::string book, std::span<const ValidatedBooking> histograms, MakeHistogram make);
  // The next revision. Fails if the edit adds a name that is taken, or names one that is not.
  absl::StatusOr<BookSchema> After(const BookEdit& edit, MakeHistogram make) const;

  uint64_t revision() const { return revision_; }
  // The latest revision that took anything away, or 0.
  uint64_t last_removal() const { return removals_.empty() ? 0 : removals_.back()->revision; }
  // The revision that the edit with this nonce made, or 0.
  uint64_t RevisionOfNonce(uint64_t nonce) const;

  const std::vector<HistogramPtr>& histograms() const { return histograms_; }  // In their order.
  std::span<const BookedHistogram> booked() const { return booked_; }
  std::vector<ValidatedBooking> bookings() const;
  // A histogram's index is never used again, so this also counts those that are gone.
  uint32_t index_count() const { return index_count_; }
  absl::StatusOr<HistogramPtr> Find(const std::string& histogram) const;
  bool Has(const HistogramState& histogram) const;

  // These fail, and name the edit, if one after `revision` took away what work from then uses.
  //
  // The histogram was removed, so any of that name now may have other axes.
  absl::Status CheckNotReplaced(uint64_t revision, const std::string& histogram) const;
  // It was removed or reset.
  absl::Status CheckNotEmptied(uint64_t revision, const std::string& histogram) const;
  // Labels were dropped that `uses` is true of.
  absl::Status CheckNotDropped(uint64_t revision,
                               absl::FunctionRef<bool(const LabelSelection&)> uses) const;

 private:
  struct Removal {
    uint64_t revision;
    BookEdit edit;
  };

  void Add(const ValidatedBooking& booking, uint64_t booker, MakeHistogram make);
  void Reindex();
  std::span<const std::shared_ptr<const Removal>> RemovalsAfter(uint64_t revision) const;
  absl::Status Outdated(const std::string& edit) const;

  std::string book_;
  uint64_t revision_ = 1;
  uint32_t index_count_ = 0;
  std::vector<HistogramPtr> histograms_;
  absl::flat_hash_map<std::string, size_t> positions_;  // In `histograms_`.
  std::vector<BookedHistogram> booked_;
  std::vector<std::shared_ptr<const Removal>> removals_;  // In order.
};

using SchemaPtr = std::shared_ptr<const BookSchema>;

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_SCHEMA_H_
