// Cells as NumPy arrays of words, and their conversion to and from boost-histogram's accumulators.
#include <algorithm>
#include <array>
#include <memory>
#include <span>

#include "client/python/bindings.h"
#include "core/precision.h"
#include "core/reproducible.h"
#include "core/status.h"

namespace binfleet::python {
namespace {

std::span<Word> Span(const Words& words) { return {words.data(), words.size()}; }

// Rewrites each cell so that its first words are the fields of boost-histogram's accumulator.
void ToAccumulators(const Spec& spec, const Words& words) {
  const Storage storage = spec.storage;
  for (size_t i = 0; IsFixed(storage) && i < words.size(); i += CellWords(storage)) {
    RoundSums(spec, Span(words).subspan(i, CellWords(storage)), words.data() + i);
  }
  if (!IsMean(storage)) return;
  for (size_t i = 0; i < words.size(); i += CellWords(storage)) {
    Word* field = words.data() + i;
    const CellSummary mean = Summarize(storage, field);
    *field++ = AsWord(mean.sum_of_weights);
    if (storage == Storage::kWeightedMean) *field++ = AsWord(mean.sum_of_weights_squared);
    *field++ = AsWord(mean.value);
    *field = AsWord(mean.sum_of_deltas_squared);
  }
}

absl::Status FromAccumulators(const Spec& spec, const Words& words) {
  const Storage storage = spec.storage;
  Precision precision(spec);
  for (size_t i = 0; IsFixed(storage) && i < words.size(); i += CellWords(storage)) {
    Word* cell = words.data() + i;
    precision.AddSums(AsDouble(cell[0]), HasSquares(storage) ? AsDouble(cell[1]) : 0);
    BF_RETURN_IF_ERROR(ToFixedCell(spec, cell, cell));
  }
  if (!IsMean(storage)) return precision.Check();
  for (size_t i = 0; i < words.size(); i += CellWords(storage)) {
    const Word* field = words.data() + i;
    // UHI gives a cell with no weights a variance of NaN, which must not spoil later fills.
    if (IsEmpty(field, storage == Storage::kWeightedMean ? 2 : 1)) {
      std::fill_n(words.data() + i, CellWords(storage), 0);
      continue;
    }
    std::array<Word, kMaxCellWords> cell{};
    cell[kSumW] = *field++;
    if (storage == Storage::kWeightedMean) cell[kSumW2] = *field++;
    const double mean = AsDouble(*field++);
    cell[kShift] = ShiftFor(mean);
    cell[kSumWD] = AsWord(AsDouble(cell[kSumW]) * (mean - AsDouble(cell[kShift])));
    cell[kSumWD2] = *field;
    std::copy_n(cell.begin(), CellWords(storage), words.data() + i);
  }
  return absl::OkStatus();
}

}  // namespace

nb::tuple ToPython(Histogram histogram) {
  using Vector = std::vector<Word>;
  auto* words = new Vector(std::move(histogram.words));
  const nb::capsule owner(words, [](void* kept) noexcept { delete static_cast<Vector*>(kept); });
  words->reserve(1);  // An array with no cells needs an address too.
  return nb::make_tuple(std::move(histogram.spec),
                        nb::ndarray<nb::numpy, Word>(words->data(), {words->size()}, owner));
}

void BindCells(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  module.def("to_accumulators", &ToAccumulators, nb::arg(), nb::arg().noconvert(), Unlocked());
  module.def(
      "from_accumulators",
      [](const Spec& spec, const Words& words) {
        Invoke([&] { return FromAccumulators(spec, words); });
      },
      nb::arg(), nb::arg().noconvert());
  module.def(
      "add_cells",
      [](const Spec& spec, const Words& into, const Words& from) {
        AddCells(spec.storage, Span(into), Span(from));
      },
      nb::arg(), nb::arg().noconvert(), nb::arg().noconvert());
}

}  // namespace binfleet::python
