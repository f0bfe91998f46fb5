// Tells ThreadSanitizer what it needs to know of a gRPC that was built without it.
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include "grpc/slice.h"

// These libraries synchronise unseen, so their own calls of memcpy, free and the like would look
// like races. No report is suppressed: every access in our code is still checked, also in a handler
// that gRPC calls. And gRPC's locks order nothing, so they cannot hide a race between two handlers.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* __tsan_default_suppressions() {
  return "called_from_lib:libgpr.so\n"
         "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libstdc++.so\n"  // gRPC's strings. Ours are compiled into the program.
         "called_from_lib:libabsl_cord.so\n"
         "called_from_lib:libabsl_cord_internal.so\n"
         "called_from_lib:libabsl_graphcycles_internal.so\n"
         "called_from_lib:libabsl_status.so\n"
         "called_from_lib:libabsl_strings.so\n"
         "called_from_lib:libabsl_time.so\n"
         "called_from_lib:libabsl_time_zone.so\n";
}

// Otherwise each daemon sleeps for a second at its end, for the sake of gRPC's idle threads.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* __tsan_default_options() { return "atexit_sleep_ms=0"; }

// Bytes that are lent to gRPC come back on any thread. This takes the place of gRPC's function.
grpc_slice grpc_slice_new_with_user_data(void* p, size_t len, void (*destroy)(void*),
                                         void* user_data) {
  struct Loan {
    void (*destroy)(void*);
    void* user_data;
  };
  const auto give_back = [](void* lent) {
    __tsan_acquire(lent);
    const auto* loan = static_cast<const Loan*>(lent);
    loan->destroy(loan->user_data);
    delete loan;
  };
  auto* loan = new Loan{destroy, user_data};
  __tsan_release(loan);
  static const auto real =
      reinterpret_cast<decltype(&grpc_slice_new_with_user_data)>(dlsym(RTLD_NEXT, __func__));
  return real(p, len, give_back, loan);
}
