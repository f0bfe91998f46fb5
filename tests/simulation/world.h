#ifndef BINFLEET_TESTS_SIMULATION_WORLD_H_
#define BINFLEET_TESTS_SIMULATION_WORLD_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "core/clock.h"
#include "server/runtime/loop.h"

namespace binfleet {

// The clock, the dice and the scheduler of a simulation. Everything runs on one thread, and a seed
// decides all that happens.
class World final : public Clock {
 public:
  explicit World(uint64_t seed);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() override;

  MonotonicTime Now() const override { return now_; }

  uint64_t Below(uint64_t limit) { return random_() % limit; }
  bool OneIn(uint64_t times) { return Below(times) == 0; }
  // Whether a fault of this kind strikes now, about once in `one_in` times. It counts those that
  // do.
  bool Strikes(const char* kind, uint64_t one_in);
  void StopFaults() { faulty_ = false; }
  const std::map<std::string, uint64_t>& faults() const { return faults_; }

  // The step runs now and then, and never within itself, until the result is destroyed.
  std::unique_ptr<Loop> Start(std::function<void()> step);
  // Runs once, at some later time.
  void Delay(std::function<void()> event) { delayed_.push_back(std::move(event)); }
  void Step();
  // For the middle of a call, where no lock is held: others may take some steps, or very many.
  void Yield();

  // Keeps the first.
  void Fail(const std::string& violation);
  const absl::Status& outcome() const { return outcome_; }

  // Differs between two runs unless they went the same way.
  uint64_t Digest() { return random_() ^ steps_; }

 private:
  struct Actor {
    std::function<void()> step;
    bool running = false;
  };
  class Handle;

  std::mt19937_64 random_;
  std::mt19937_64 ids_;
  MonotonicTime now_;
  uint64_t steps_ = 0;
  int depth_ = 0;
  bool faulty_ = true;
  std::map<std::string, uint64_t> faults_;
  std::map<const char*, uint64_t> rarities_;
  std::vector<std::shared_ptr<Actor>> actors_;
  std::vector<std::function<void()>> delayed_;
  absl::Status outcome_;
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SIMULATION_WORLD_H_
