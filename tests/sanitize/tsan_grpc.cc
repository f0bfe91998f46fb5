// Tells ThreadSanitizer what it needs to know of a gRPC that was built without it.
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include "grpc/grpc.h"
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

// The rest states the order that gRPC promises within one call, and at shutdown. Different calls
// stay unordered.
#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

// An operation starts before it completes.
grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t nops, void* tag,
                                      void* reserved) {
  static const auto real = REAL(grpc_call_start_batch);
  if (tag != nullptr) __tsan_release(tag);
  return real(call, ops, nops, tag, reserved);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq, gpr_timespec deadline,
                                      void* reserved) {
  static const auto real = REAL(grpc_completion_queue_next);
  const grpc_event event = real(cq, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE && event.tag != nullptr) __tsan_acquire(event.tag);
  return event;
}

grpc_call_error grpc_server_request_call(grpc_server* server, grpc_call** call,
                                         grpc_call_details* details, grpc_metadata_array* metadata,
                                         grpc_completion_queue* call_queue,
                                         grpc_completion_queue* queue, void* tag) {
  static const auto real = REAL(grpc_server_request_call);
  __tsan_release(tag);
  return real(server, call, details, metadata, call_queue, queue, tag);
}

// A server is destroyed after all its calls have ended.
namespace {
char calls_ended;
}  // namespace

void grpc_call_unref(grpc_call* call) {
  static const auto real = REAL(grpc_call_unref);
  __tsan_release(&calls_ended);
  real(call);
}

void grpc_server_destroy(grpc_server* server) {
  static const auto real = REAL(grpc_server_destroy);
  real(server);
  __tsan_acquire(&calls_ended);
}
