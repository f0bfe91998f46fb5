// The sinks that keep only a read's filled cells, and the reads that stream into them.
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "client/coo.h"
#include "client/filled_cells.h"
#include "client/local/local_histogram.h"
#include "client/offline/offline_book.h"
#include "client/python/bindings.h"
#include "core/status.h"
#include "nanobind/stl/set.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/variant.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {
namespace {

using Bins = nb::ndarray<int64_t, nb::c_contig, nb::device::cpu>;

// Hands the elements to NumPy, as rows of `width` words.
template <typename Element>
nb::object ToRows(std::vector<Element> elements, size_t width) {
  using Vector = std::vector<Element>;
  auto* kept = new Vector(std::move(elements));
  const nb::capsule owner(kept, [](void* old) noexcept { delete static_cast<Vector*>(old); });
  const size_t rows = kept->size() * sizeof(Element) / sizeof(Word) / width;
  return nb::cast(nb::ndarray<nb::numpy, Word>(kept->data(), {rows, width}, owner));
}

// The inverse of a CooBuilder: `bins` has a row for each axis.
absl::StatusOr<FilledCells> NumberListed(const Spec& spec, const Bins& bins, const Words& words) {
  BF_ASSIGN_OR_RETURN(const std::shared_ptr<const Layout> layout, Layout::Create(spec));
  const size_t cell_words = layout->cell_words();
  const size_t count = words.size() / cell_words;
  if (bins.size() != count * spec.axes.size()) return Invalid("the index does not fit the cells");
  FilledCellsBuilder builder(layout);
  std::vector<uint64_t> cell(spec.axes.size());
  for (size_t i = 0; i < count; ++i) {
    for (size_t axis = 0; axis < cell.size(); ++axis) {
      const int64_t bin = bins.data()[axis * count + i];
      cell[axis] = static_cast<uint64_t>(bin);
      if (cell[axis] < spec.axes[axis].extent()) continue;
      return Invalid("the index lists bin ", bin, " of ", layout->DescribeAxis(axis),
                     ", which has ", spec.axes[axis].extent());
    }
    BF_RETURN_IF_ERROR(builder.AddRow(cell, 0, {words.data() + i * cell_words, cell_words}));
  }
  return std::move(builder).Finish();
}

void BindSinks(nb::module_& module) {
  const nb::class_<ReadSink> base(module, "ReadSink");
  nb::enum_<CooBins>(module, "CooBins")
      .value("all", CooBins::kAll)
      .value("folded", CooBins::kFolded)
      .value("inner", CooBins::kInner);
  nb::class_<CooBuilder, ReadSink>(module, "CooBuilder")
      .def(nb::init<std::vector<size_t>, CooBins>())
      .def("sort", [](CooBuilder& self) { return ValueOf([&] { return self.Sort(); }); })
      .def("spec", [](const CooBuilder& self) { return self.spec(); })
      .def(
          "write",
          [](CooBuilder& self, const Bins& bins, const Words& words) {
            Invoke([&] {
              return self.Write({bins.data(), bins.size()}, {words.data(), words.size()});
            });
          },
          nb::arg().noconvert(), nb::arg().noconvert());
  nb::class_<CellRecorder, ReadSink>(module, "CellRecorder")
      .def(nb::init<std::vector<size_t>, std::set<std::string>>())
      .def("finish",
           [](CellRecorder& self) { return ToPython(ValueOf([&] { return self.Finish(); })); });
}

}  // namespace

nb::tuple ToPython(FilledCells cells) {
  nb::list pieces;
  for (FilledCells::Piece& piece : cells.pieces) {
    pieces.append(nb::make_tuple(ToRows(std::move(piece.runs), 2),
                                 ToRows(std::move(piece.words), CellWords(cells.spec.storage))));
  }
  return nb::make_tuple(std::move(cells.spec), nb::make_tuple(cells.blocks, pieces));
}

void BindSparseReads(nb::module_& module) {
  BindSinks(module);
  module.def("number_listed", [](const Spec& spec, const Bins& bins, const Words& words) {
    return ToPython(ValueOf([&] { return NumberListed(spec, bins, words); }));
  });
  nb::borrow<nb::class_<Book>>(module.attr("Book"))
      .def("stream", [](const Book& self, const Terms& terms, ReadSink& sink,
                        const std::vector<Book>& others) {
        Invoke([&] { return self.StreamSum(terms, sink, others); });
      });
  nb::borrow<nb::class_<OfflineBook>>(module.attr("OfflineBook"))
      .def("stream", [](const OfflineBook& self, const Terms& terms, ReadSink& sink) {
        Invoke([&] { return self.StreamSum(terms, sink); });
      });
  module.def(
      "stream_local",
      [](const Terms& terms, const std::vector<const LocalHistogram*>& histograms, ReadSink& sink) {
        Invoke([&] { return LocalHistogram::StreamSum(terms, histograms, sink); });
      });
}

}  // namespace binfleet::python
