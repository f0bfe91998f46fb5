#include "client/book.h"
#include "client/local/local_histogram.h"
#include "client/python/bindings.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {

void BindReads(nb::module_& module) {
  nb::borrow<nb::class_<Book>>(module.attr("Book"))
      .def("read",
           [](const Book& self, const Terms& terms, const std::vector<Book>& others) {
             return ToPython(ValueOf([&] { return self.ReadSum(terms, others); }));
           })
      .def("read_spec",
           [](const Book& self, const Terms& terms, const std::vector<Book>& others) {
             return ValueOf([&] { return self.ReadSpec(terms, others); });
           })
      .def("read_all",
           [](const Book& self) {
             nb::list results;
             for (auto& [name, histogram] : ValueOf([&] { return self.ReadAll(); })) {
               results.append(nb::make_tuple(name, ToPython(std::move(histogram))));
             }
             return results;
           })
      .def("poisson_nll", [](const Book& self, const Terms& observed, const Terms& expected,
                             bool flow, const std::vector<Book>& others) {
        return ValueOf([&] { return self.PoissonNll(observed, expected, flow, others); });
      });
  module.def("read_local",
             [](const Terms& terms, const std::vector<const LocalHistogram*>& histograms) {
               return ToPython(ValueOf([&] { return LocalHistogram::ReadSum(terms, histograms); }));
             });
  module.def(
      "poisson_nll_local", [](const Terms& observed, const Terms& expected,
                              const std::vector<const LocalHistogram*>& histograms, bool flow) {
        return ValueOf(
            [&] { return LocalHistogram::PoissonNll(observed, expected, histograms, flow); });
      });
}

}  // namespace binfleet::python
