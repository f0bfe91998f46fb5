#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "client/python/bindings.h"
#include "client/task.h"
#include "core/axis.h"
#include "kernels/backend.h"
#include "nanobind/stl/pair.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/variant.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {
namespace {

// Each of `spans` is a run's first cell and its count.
void AddCellsToTask(Task& task, const std::string& histogram,
                    const std::vector<std::pair<uint64_t, uint64_t>>& spans, const Words& words,
                    bool weighted) {
  std::vector<Run> runs;
  runs.reserve(spans.size());
  for (const auto& [first, count] : spans) runs.push_back({first, count});
  Invoke([&] { return task.AddCells(histogram, {runs, {words.data(), words.size()}}, weighted); });
}

}  // namespace

void BindTasks(nb::module_& module) {
  module.def("same_ends", &SameEnds);
  nb::class_<Task>(module, "Task")
      .def(
          "add",
          [](Task& self, const std::string& histogram, const HeldFill& held, Backend* backend) {
            Invoke([&] { return self.Add(histogram, held.fill, backend); });
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def("add_blocks",
           [](Task& self, const std::string& histogram, const std::vector<BlockLabels>& blocks) {
             return ValueOf([&] { return self.AddBlocks(histogram, blocks); });
           })
      .def("add_cells", &AddCellsToTask)
      .def("commit",
           [](Task& self) { return ValueOf([&] { return self.Commit(); }) == Outcome::kDuplicate; })
      .def_prop_ro("bytes_sent", &Task::bytes_sent);
}

}  // namespace binfleet::python
