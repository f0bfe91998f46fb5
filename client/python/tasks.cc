#include <string>

#include "client/python/bindings.h"
#include "client/task.h"
#include "kernels/backend.h"
#include "nanobind/stl/string.h"

namespace binfleet::python {

void BindTasks(nb::module_& module) {
  nb::class_<Task>(module, "Task")
      .def(
          "add",
          [](Task& self, const std::string& histogram, const HeldFill& held, Backend* backend) {
            Invoke([&] { return self.Add(histogram, held.fill, backend); });
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def("commit",
           [](Task& self) { return ValueOf([&] { return self.Commit(); }) == Outcome::kDuplicate; })
      .def_prop_ro("bytes_sent", &Task::bytes_sent);
}

}  // namespace binfleet::python
