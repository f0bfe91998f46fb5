#include "client/formats/cells/sorted_cells.h"

#include <vector>

#include "core/status.h"

namespace binfleet {

absl::Status SortedCells::ForEach(
    const std::function<absl::Status(std::span<const uint64_t> bins, std::span<const Word> cell)>&
        visit) const {
  const size_t cell_words = CellWords(storage);
  std::vector<uint64_t> bins(order.extents().size());
  return read([&](CellKey key, std::span<const Word> words) {
    for (size_t at = 0; at < words.size(); at += cell_words, ++key) {
      if (IsEmpty(&words[at], cell_words)) continue;
      order.FindBins(key, bins);
      BF_RETURN_IF_ERROR(visit(bins, words.subspan(at, cell_words)));
    }
    return absl::OkStatus();
  });
}

}  // namespace binfleet
