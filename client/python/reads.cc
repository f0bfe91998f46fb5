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
      .def("read_all",
           [](const Book& self) {
             nb::list results;
             for (auto& [name, histogram] : ValueOf([&] { return self.ReadAll(); })) {
               results.append(nb::make_tuple(name, ToPython(std::move(histogram))));
             }
             return results;
           })
      .def("poisson_nll",
           [](const Book& self, const Terms& observed, const Terms& expected, bool flow) {
             return ValueOf([&] { return self.PoissonNll(observed, expected, flow); });
           });
}

}  // namespace binfleet::python
