// What the coordinator has done since it started. Counting takes no lock.
#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_ACTIVITY_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_ACTIVITY_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/clock.h"

namespace binfleet {

class Counter {
 public:
  void Add(uint64_t count = 1) { value_.fetch_add(count, std::memory_order_relaxed); }
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

class Stopwatch {
 public:
  double seconds() const { return absl::ToDoubleSeconds(MonotonicNow() - start_); }

 private:
  MonotonicTime start_ = MonotonicNow();
};

// A histogram of durations.
class Durations {
 public:
  // In seconds, each included in its bucket. One more bucket takes what is longer.
  static constexpr std::array kUpperBounds = {1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3,
                                              0.01, 0.025,  0.05, 0.1,  0.25,   0.5,
                                              1.0,  2.5,    5.0,  10.0, 30.0,   120.0};

  void Add(double seconds) {
    buckets_[std::ranges::lower_bound(kUpperBounds, seconds) - kUpperBounds.begin()].Add();
    seconds_.fetch_add(seconds, std::memory_order_relaxed);
  }

  uint64_t count(size_t bucket) const { return buckets_[bucket].value(); }
  double total_seconds() const { return seconds_.load(std::memory_order_relaxed); }

 private:
  std::array<Counter, kUpperBounds.size() + 1> buckets_;
  std::atomic<double> seconds_ = 0;
};

// FleetStatus.Fills explains the counters.
struct FillActivity {
  Counter tasks;
  Counter rows;
  Counter bytes;
  Counter duplicates;
  Counter failures;
  Durations commits;  // Of the tasks that counted, from their last message until they were safe.
};

// Of clients' calls to Read and PoissonNll.
struct ReadActivity {
  Durations successes;
  Counter failures;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_ACTIVITY_H_
