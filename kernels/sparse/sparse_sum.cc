#include "kernels/sparse/sparse_sum.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/cell_memory.h"
#include "core/status.h"
#include "kernels/scaled_total.h"
#include "kernels/sparse/cell_mapper.h"
#include "kernels/sparse/sort_order.h"

namespace binfleet {
namespace {

constexpr size_t kMaxPieceCells = size_t{1} << 16;

// No cell from `first` up to the one returned has a target in the window. kNoEnd if none at all.
uint64_t SkipUnreached(const Projection& projection, uint64_t first, Run window) {
  // Enough to double up to 64 bits and halve again. Beyond it, looking at the cells is cheaper.
  constexpr int kMaxSteps = 512;
  const uint64_t end = projection.bases.size() * projection.cells_per_block();
  uint64_t size = 1;
  for (int step = 0; step < kMaxSteps && size > 0 && first < end; ++step) {
    size = std::min(size, end - first);
    if (Intersect(projection.Bounds({first, size}), window).count > 0) {
      size /= 2;
    } else {
      first += size;
      size = SaturatedSum(size, size);
    }
  }
  return first < end ? first : kNoEnd;
}

// Writes a Plain cell times its factors to a Reduced cell that is empty.
using ConvertCell = std::function<void(const Word* plain, double factor, Word* into)>;

ConvertCell Converter(Storage source, Storage target, Factors factors, Reduction reduction,
                      bool has_factors) {
  if (reduction != Reduction::kSum || has_factors) {
    return VisitScaledTotal(source, reduction, [factors]<typename Sum>(auto, Sum) -> ConvertCell {
      return [factors](const Word* plain, double factor, Word* into) {
        Sum total;
        total.AddPlain(plain, Times(factors, factor));
        std::memcpy(into, &total, sizeof(total));
      };
    });
  }
  const size_t words = CellWords(source);
  const size_t step = CellFormat::Reduced(source).words() / words;
  const bool as_it_is = source == target && factors.value == 1 && factors.variance == 1;
  return [=](const Word* plain, double /*factor*/, Word* into) {
    std::array<Word, kMaxCellWords> reduced = {};
    for (size_t i = 0; i < words; ++i) (as_it_is ? into : reduced.data())[i * step] = plain[i];
    if (!as_it_is) AddMultiple(target, into, source, reduced.data(), factors);
  };
}

}  // namespace

SparseSum::SparseSum(Storage storage, Reduction reduction, uint64_t first, size_t limit)
    : format_(CellFormat::Reduced(storage)),
      reduction_(reduction),
      first_(first),
      limit_(limit),
      next_compaction_(limit) {}

size_t SparseSum::piece_cells() const { return std::min(limit_ / 4 + 1, kMaxPieceCells); }

absl::Status SparseSum::AddTerm(const Projection& projection, Factors factors, Storage source,
                                const FetchCells& fetch, const CancelCheck& check) {
  const CellMapper mapper(projection);
  const ConvertCell convert =
      Converter(source, format_.storage, factors, reduction_, projection.has_factors());
  const size_t source_words = CellWords(source);
  const size_t words = format_.words();
  for (uint64_t next = SkipUnreached(projection, 0, window()); next != kNoEnd;) {
    BF_RETURN_IF_ERROR(check());
    BF_ASSIGN_OR_RETURN(const SparseCells piece, fetch(next));
    for (size_t i = 0; i < piece.numbers.size(); ++i) {
      double factor = 1;
      const uint64_t target = mapper.Target(piece.numbers[i], factor);
      const Word* plain = &piece.words[i * source_words];
      if (target < first_ || target >= cells_.end || IsEmpty(plain, source_words)) continue;
      cells_.numbers.push_back(target);
      cells_.words.resize(cells_.words.size() + words);
      convert(plain, factor, &cells_.words[cells_.words.size() - words]);
    }
    if (cells_.numbers.size() > next_compaction_) Compact();
    next = SkipUnreached(projection, piece.end, window());
  }
  return absl::OkStatus();
}

void SparseSum::Add(std::span<const uint64_t> numbers, std::span<const Word> words) {
  cells_.numbers.insert(cells_.numbers.end(), numbers.begin(), numbers.end());
  cells_.words.insert(cells_.words.end(), words.begin(), words.end());
}

void SparseSum::Compact() {
  const size_t words = format_.words();
  if (std::ranges::adjacent_find(cells_.numbers, std::greater_equal()) != cells_.numbers.end()) {
    const SparseCells unsorted = std::exchange(cells_, {.end = cells_.end});
    cells_.numbers.reserve(unsorted.numbers.size());
    cells_.words.reserve(unsorted.words.size());
    for (const auto& [number, place] : SortOrder(unsorted.numbers)) {
      const auto cell = std::span(unsorted.words).subspan(place * words, words);
      if (cells_.numbers.empty() || cells_.numbers.back() != number) {
        Add({&number, 1}, cell);
      } else if (reduction_ == Reduction::kMaximum) {
        AddMaxima(std::span(cells_.words).last(words), cell);
      } else {
        AddCells(format_, std::span(cells_.words).last(words), cell);
      }
    }
  }
  if (cells_.numbers.size() > limit_) {
    cells_.end = cells_.numbers[limit_];
    cells_.numbers.resize(limit_);
    cells_.words.resize(limit_ * words);
  }
  next_compaction_ = std::max(limit_, SaturatedSum(cells_.numbers.size(), limit_ / 2));
}

SparseCells SparseSum::Finish() && {
  Compact();
  return std::move(cells_);
}

}  // namespace binfleet
