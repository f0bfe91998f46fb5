#include "client/book.h"
#include "client/python/bindings.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {

void BindReads(nb::module_& module) {
  nb::borrow<nb::class_<Book>>(module.attr("Book"))
      .def("read",
           [](const Book& self, const Terms& terms) {
             return ToPython(ValueOf([&] { return self.ReadSum(terms); }));
           })
      .def("poisson_nll",
           [](const Book& self, const Terms& observed, const Terms& expected, bool flow) {
             return ValueOf([&] { return self.PoissonNll(observed, expected, flow); });
           });
}

}  // namespace binfleet::python
