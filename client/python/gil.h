#ifndef BINFLEET_CLIENT_PYTHON_GIL_H_
#define BINFLEET_CLIENT_PYTHON_GIL_H_

#include <Python.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"

namespace binfleet::python {

inline void TakeGil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    // Before 3.14, a Python that is exiting unwinds its daemon threads here, which would abort.
    while (true) pause();
  }
}

// Within Invoke, runs `call` with the GIL.
inline void WithGil(absl::FunctionRef<void()> call) {
  TakeGil(PyGILState_GetThisThreadState());
  const absl::Cleanup release = [] { PyEval_SaveThread(); };
  call();
}

}  // namespace binfleet::python

#endif  // BINFLEET_CLIENT_PYTHON_GIL_H_
