// What the parts of the extension module binfleet._core share. binfleet/_core.pyi describes it.
#ifndef BINFLEET_CLIENT_PYTHON_BINDINGS_H_
#define BINFLEET_CLIENT_PYTHON_BINDINGS_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/filled_cells.h"
#include "client/histogram.h"
#include "nanobind/nanobind.h"
#include "nanobind/ndarray.h"

namespace binfleet::python {

namespace nb = nanobind;

using Words = nb::ndarray<Word, nb::c_contig, nb::device::cpu>;

void BindSpecs(nb::module_& module);
void BindSelections(nb::module_& module);
void BindCells(nb::module_& module);
void BindFills(nb::module_& module);
void BindPlainFills(nb::module_& module);
void BindTasks(nb::module_& module);
void BindBooks(nb::module_& module);
void BindFleet(nb::module_& module);
void BindReads(nb::module_& module);        // Adds to the class Book, so it follows BindBooks.
void BindSparseReads(nb::module_& module);  // Likewise.
void BindFiles(nb::module_& module);
void BindDirectRead(nb::module_& module);

// Runs `call` without the GIL. Raises what a signal handler raised meanwhile, or else its error.
void Invoke(absl::FunctionRef<absl::Status()> call);

// As Invoke, for a call that writes a file. It raises FileExistsError if one is in the way.
void InvokeWriting(absl::FunctionRef<absl::Status()> call);

template <typename Call>
auto ValueOf(const Call& call) {
  decltype(call()) result;
  Invoke([&] {
    result = call();
    return result.status();
  });
  return *std::move(result);
}

// For ClientOptions::interrupted, within Invoke. Runs Python's signal handlers.
bool Interrupted();

inline std::string ToPath(const nb::bytes& path) { return {path.c_str(), path.size()}; }

// A spec, and its cells as an array of words.
nb::tuple ToPython(Histogram histogram);
// A spec, and (blocks, pieces). A piece has an array of runs and one of cells, each as rows.
nb::tuple ToPython(FilledCells cells);

using ConstWords = nb::ndarray<const Word, nb::c_contig, nb::device::cpu>;

// Views such a piece.
inline Sums ToSums(const ConstWords& runs, const ConstWords& words) {
  return {{reinterpret_cast<const Run*>(runs.data()), runs.size() / 2},
          {words.data(), words.size()}};
}

}  // namespace binfleet::python

#endif  // BINFLEET_CLIENT_PYTHON_BINDINGS_H_
