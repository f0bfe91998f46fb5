// For invariants, which only a bug can break. Bad input gets a Status, and never a BF_CHECK.
#ifndef BINFLEET_CORE_CHECK_H_
#define BINFLEET_CORE_CHECK_H_

#include <cstdio>
#include <cstdlib>

namespace binfleet {

[[noreturn]] inline void CheckFailed(const char* condition, const char* file, int line) {
  (void)std::fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
  std::abort();
}

}  // namespace binfleet

// Aborts in every kind of build: a daemon that restarts from its log is safer than one that goes
// on. Debian's Abseil is older than its own CHECK.
#define BF_CHECK(condition) \
  ((condition) ? void() : ::binfleet::CheckFailed(#condition, __FILE__, __LINE__))

#endif  // BINFLEET_CORE_CHECK_H_
