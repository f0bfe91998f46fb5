#include <cstdint>
#include <cstdlib>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "client/python/bindings.h"
#include "client/python/held_fill.h"
#include "client/task.h"
#include "core/axis.h"
#include "kernels/backend.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/tuple.h"
#include "nanobind/stl/variant.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {
namespace {

void AddCellsToTask(Task& task, const std::string& histogram, const ConstWords& runs,
                    const ConstWords& words, bool weighted) {
  Invoke([&] { return task.AddCells(histogram, ToSums(runs, words), weighted); });
}

// A name, a shape, whether the values are integers, and a list of them.
using NumberTuple = std::tuple<std::string, std::vector<uint32_t>, bool, nb::list>;

void AddNumbersToTask(Task& task, const std::vector<NumberTuple>& given) {
  std::vector<NamedNumber> numbers;
  for (const auto& [name, shape, integer, values] : given) {
    NamedNumber& number = numbers.emplace_back(NamedNumber{.name = name, .shape = shape});
    if (integer) {
      number.values = nb::cast<std::vector<int64_t>>(values);
    } else {
      number.values = nb::cast<std::vector<double>>(values);
    }
  }
  Invoke([&] { return task.AddNumbers(numbers); });
}

// Python's exit handlers cannot set the status. glibc lets one of its own call exit again, and then
// still runs the others.
void ExitWithFailure() {
  on_exit(
      [](int status, void* /*argument*/) {
        if (status == EXIT_SUCCESS) std::exit(EXIT_FAILURE);  // NOLINT(concurrency-mt-unsafe)
      },
      nullptr);
}

}  // namespace

void BindTasks(nb::module_& module) {
  module.def("same_ends", &SameEnds);
  module.def("exit_with_failure", &ExitWithFailure);
  nb::class_<Task>(module, "Task")
      .def("add",
           [](Task& self, const HeldFill& held, const nb::tuple& target) {
             const auto histogram = nb::cast<std::string>(target[0]);
             auto* backend = target[1].is_none() ? nullptr : nb::cast<Backend*>(target[1]);
             Invoke([&] { return self.Add(histogram, held.fill, backend); });
           })
      .def("add_blocks",
           [](Task& self, const std::string& histogram, const std::vector<BlockLabels>& blocks) {
             return ValueOf([&] { return self.AddBlocks(histogram, blocks); });
           })
      .def("add_cells", &AddCellsToTask)
      .def("add_numbers", &AddNumbersToTask)
      .def("commit",
           [](Task& self) { return ValueOf([&] { return self.Commit(); }) == Outcome::kDuplicate; })
      .def_prop_ro("bytes_sent", &Task::bytes_sent)
      .def_prop_ro("memory_bytes", &Task::memory_bytes);
}

}  // namespace binfleet::python
