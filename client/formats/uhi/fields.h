// How cells become UHI's arrays, and come back from them. UHI has no NaN bin, so that bin is
// added to overflow, or left out where the axis has no overflow.
#ifndef BINFLEET_CLIENT_FORMATS_UHI_FIELDS_H_
#define BINFLEET_CLIENT_FORMATS_UHI_FIELDS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/spec.h"

namespace binfleet {

// One array of a storage. Fixed cells are rounded before they come here.
struct Field {
  const char* key;
  double CellSummary::*member;
};

std::span<const Field> FieldsOf(Storage storage);

// Takes field number `field` from each cell: int64 for that storage, and otherwise float64.
void ExtractField(Storage storage, size_t field, std::span<const Word> cells,
                  std::span<Word> numbers);

// `numbers` holds each field in turn, for all the cells.
void AssembleCells(Storage storage, std::span<const Word> numbers, std::span<Word> cells);

bool HasNanBin(const Spec& spec);
Spec WithoutNanBins(Spec spec);

// Whether a cell with these bins is one of those that UHI adds together or leaves out.
bool IsFolded(const Spec& spec, std::span<const uint64_t> bins);

// Moves NaN bins to overflow. Returns false if the cell is left out.
bool FoldBins(const Spec& spec, std::span<uint64_t> bins);

// Whether UHI's arrays lose something of every cell.
inline bool LosesState(Storage storage) { return IsMean(storage) || IsFixed(storage); }

// Whether UHI's arrays lose something, which the binfleet section then holds.
inline bool NeedsExactCells(const Spec& spec) {
  return LosesState(spec.storage) || HasNanBin(spec);
}

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_FIELDS_H_
