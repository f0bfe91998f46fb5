#include <sys/syscall.h>
#include <unistd.h>

#include <new>
#include <string>

#include "client/formats/sources.h"
#include "client/python/bindings.h"
#include "client/python/gil.h"
#include "core/size.h"
#include "core/version.h"
#include "nanobind/stl/string.h"

namespace binfleet::python {
namespace {

[[noreturn]] void Raise(const absl::Status& status) {
  const std::string code =
      IsConflict(status) ? "CONFLICT" : absl::StatusCodeToString(status.code());
  const nb::object error =
      nb::module_::import_("binfleet._errors")
          .attr("from_status")(code.c_str(),
                               nb::bytes(status.message().data(), status.message().size()));
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

}  // namespace

void Invoke(absl::FunctionRef<absl::Status()> call) {
  PyThreadState* thread = PyEval_SaveThread();
  absl::Status status;
  try {
    status = call();
  } catch (const std::exception&) {
    TakeGil(thread);
    throw;
  }
  TakeGil(thread);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  if (!status.ok()) Raise(status);
}

void InvokeWriting(absl::FunctionRef<absl::Status()> call) {
  absl::Status status;
  Invoke([&] {
    status = call();
    return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
  });
  if (status.ok()) return;
  const nb::bytes message(status.message().data(), status.message().size());
  PyErr_SetObject(PyExc_FileExistsError, message.attr("decode")("utf-8", "backslashreplace").ptr());
  throw nb::python_error();
}

bool Interrupted() {
  // Python runs its handlers in the main thread alone. EL 8's glibc has no gettid().
  if (syscall(SYS_gettid) != getpid()) return false;
  const nb::gil_scoped_acquire gil;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
}

}  // namespace binfleet::python

NB_MODULE(_core, module) {
  // Connections and GPUs are kept until the process ends.
  nanobind::set_leak_warnings(false);
  module.attr("VERSION") = binfleet::kVersion;
  module.attr("DEFAULT_ADDRESS") = binfleet::kDefaultAddress;
  module.def("parse_size", [](const std::string& text) {
    return binfleet::python::ValueOf([&] { return binfleet::ParseSize(text); });
  });
  binfleet::python::BindSpecs(module);
  binfleet::python::BindSelections(module);
  binfleet::python::BindCells(module);
  binfleet::python::BindFills(module);
  binfleet::python::BindPlainFills(module);
  binfleet::python::BindTasks(module);
  binfleet::python::BindBooks(module);
  binfleet::python::BindFleet(module);
  binfleet::python::BindReads(module);
  binfleet::python::BindSparseReads(module);
  binfleet::python::BindFiles(module);
  binfleet::python::BindDirectRead(module);
}
