// A result as a list of its filled cells, whose memory does not depend on how many are empty.
#ifndef BINFLEET_CLIENT_COO_H_
#define BINFLEET_CLIENT_COO_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/book.h"

namespace binfleet {

// Which bins a list has. Each axis counts them from 0.
enum class CooBins : uint8_t {
  kAll,     // As in a Histogram: underflow, the inner ones, overflow and NaN.
  kFolded,  // As in hist: NaN is added to overflow, or left out where there is none.
  kInner,
};

// The filled cells, each once, in C order.
struct Coo {
  size_t cells() const { return words.size() / CellWords(spec.storage); }

  Spec spec;                  // Growing axes list all their labels.
  std::vector<int64_t> bins;  // Cell i has bins[axis * cells() + i].
  std::vector<Word> words;
};

// Lists the one result of a read. While that arrives, it only copies the cells; afterwards it sorts
// them on all cores. It refuses, with RESOURCE_EXHAUSTED, a list that the host has no memory for.
class CooBuilder : public ReadSink {
 public:
  // Axis order[i] of the result becomes axis i, as from ResultOrder. If empty, it keeps them.
  explicit CooBuilder(std::vector<size_t> order = {}, CooBins bins = CooBins::kAll);
  ~CooBuilder() override;

  bool restarts() const override { return true; }
  absl::Status OnHistogram(const std::string& name, std::shared_ptr<const Layout> layout) override;
  absl::Status OnBlocks(std::span<const BlockLabels> blocks) override;
  absl::Status OnCells(const Sums& cells) override;

  absl::StatusOr<Coo> Finish();

  // In place of Finish, these write into the caller's arrays. Sort comes first and once, and
  // returns the number of cells.
  absl::StatusOr<size_t> Sort();
  const Spec& spec() const { return spec_; }
  absl::Status Write(std::span<int64_t> bins, std::span<Word> words);

 private:
  class List;
  template <typename Key>
  class KeyedList;

  const std::vector<size_t> order_;
  const CooBins bins_;
  Spec spec_;
  std::unique_ptr<List> list_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_COO_H_
