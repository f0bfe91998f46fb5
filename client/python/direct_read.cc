// Reads from the fleet straight into the storage of a hist.Hist, so that no second copy is made.
#include <algorithm>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/book.h"
#include "client/python/bindings.h"
#include "client/python/gil.h"
#include "core/status.h"
#include "kernels/host.h"
#include "nanobind/stl/optional.h"

namespace binfleet::python {
namespace {

// Writes a result to zeroed words in which the first axis varies fastest, as boost-histogram's
// does.
class DirectSink : public ReadSink {
 public:
  explicit DirectSink(nb::handle allocate) : allocate_(allocate) {}

  bool began() const { return layout_ != nullptr; }
  bool restarts() const override { return true; }

  absl::Status OnHistogram(const std::string& /*name*/,
                           std::shared_ptr<const Layout> layout) override {
    layout_ = std::move(layout);
    const std::vector<Axis>& axes = layout_->axes();
    std::vector<size_t> reversed(axes.size());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    BF_ASSIGN_OR_RETURN(order_, DenseOrder::Create(layout_, reversed));
    if (!layout_->fixed_axes().empty()) {
      const size_t last = layout_->fixed_axes().back();
      line_cells_ = axes[last].extent();
      step_ = 1;
      for (size_t axis = 0; axis < last; ++axis) step_ *= axes[axis].extent();
    }
    WithGil([this] {
      words_.reset();  // Frees an earlier attempt's cells first.
      words_ = nb::cast<std::optional<Words>>(allocate_(layout_->spec()), false);
    });
    return words_ && words_->size() == order_->cells() * layout_->cell_words()
               ? absl::OkStatus()
               : absl::ResourceExhaustedError("there is no room for the result");
  }

  absl::Status OnBlocks(std::span<const BlockLabels> blocks) override {
    return order_->AddBlocks(blocks);
  }

  // Each store misses the cache. So all places are found first, and can then be fetched ahead.
  absl::Status OnCells(const Sums& cells) override {
    constexpr size_t kAhead = 16;
    const size_t cell_words = layout_->cell_words();
    FindPlaces(cells.runs, cells.words.size() / cell_words);
    Word* const words = words_->data();
    const Word* from = cells.words.data();
    for (size_t i = 0; i < places_.size(); ++i, from += cell_words) {
      if (i + kAhead < places_.size())
        __builtin_prefetch(words + places_[i + kAhead] * cell_words, 1);
      for (size_t k = 0; k < cell_words; ++k) words[places_[i] * cell_words + k] = from[k];
    }
    return absl::OkStatus();
  }

 private:
  void FindPlaces(std::span<const Run> runs, size_t count) {
    places_.resize(count);
    uint64_t* next = places_.data();
    for (const Run& run : runs) {
      for (uint64_t cell = run.first, end = run.first + run.count; cell < end;) {
        const uint64_t line_end =
            run.count == 1 ? end : std::min(end, cell - cell % line_cells_ + line_cells_);
        for (uint64_t place = order_->Place(cell).first; cell < line_end; ++cell, place += step_) {
          *next++ = place;
        }
      }
    }
  }

  const nb::handle allocate_;
  std::shared_ptr<const Layout> layout_;
  std::optional<DenseOrder> order_;
  std::optional<Words> words_;
  std::vector<uint64_t> places_;  // Kept for its memory.
  uint64_t line_cells_ = 1;       // Along the last fixed axis, which is consecutive in the fleet
  uint64_t step_ = 1;             // and has this stride here.
};

// False if the read ran out of room after its start. Book.read can then start again, or say why
// not.
bool ReadInto(const Book& book, const Term& term, nb::handle allocate) {
  DirectSink sink(allocate);
  bool whole = false;
  Invoke([&] {
    const absl::Status status = book.Read({term.selection}, /*with_tasks=*/false, sink);
    whole = status.ok();
    return sink.began() && absl::IsResourceExhausted(status) ? absl::OkStatus() : status;
  });
  return whole;
}

}  // namespace

void BindDirectRead(nb::module_& module) {
  module.def("read_into", &ReadInto);
  module.def("usable_memory_bytes", &UsableMemoryBytes);
}

}  // namespace binfleet::python
