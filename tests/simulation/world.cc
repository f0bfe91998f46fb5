#include "tests/simulation/world.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/protocol/random_id.h"

namespace binfleet {
namespace {

constexpr int kMaxDepth = 3;

}  // namespace

class World::Handle final : public Loop {
 public:
  Handle(World& world, std::shared_ptr<Actor> actor) : world_(world), actor_(std::move(actor)) {
    world_.actors_.push_back(actor_);
  }
  ~Handle() override { std::erase(world_.actors_, actor_); }

 private:
  World& world_;
  const std::shared_ptr<Actor> actor_;
};

World::World(uint64_t seed) : random_(seed), ids_(~seed) { random_id_source = &ids_; }

World::~World() { random_id_source = nullptr; }

bool World::Strikes(const char* kind, uint64_t one_in) {
  if (!faulty_) return false;
  // Each seed has its own mix, since some mistakes show only while another kind of fault is rare.
  constexpr std::array<uint64_t, 5> kThirds = {1, 3, 3, 12, 48};
  const auto [rarity, added] = rarities_.try_emplace(kind);
  if (added) rarity->second = kThirds[Below(kThirds.size())];
  if (one_in > 1 && !OneIn(std::max<uint64_t>(one_in * rarity->second / 3, 2))) return false;
  ++faults_[kind];
  return true;
}

std::unique_ptr<Loop> World::Start(std::function<void()> step) {
  return std::make_unique<Handle>(*this, std::make_shared<Actor>(Actor{std::move(step)}));
}

void World::Step() {
  ++steps_;
  now_ += absl::Milliseconds(Below(16));
  if (!delayed_.empty() && OneIn(200)) {
    std::swap(delayed_[Below(delayed_.size())], delayed_.back());
    const std::function<void()> event = std::move(delayed_.back());
    delayed_.pop_back();
    return event();
  }
  if (actors_.empty()) return;
  const std::shared_ptr<Actor> actor = actors_[Below(actors_.size())];
  if (std::exchange(actor->running, true)) return;
  actor->step();
  actor->running = false;
}

void World::Yield() {
  if (depth_ >= kMaxDepth || OneIn(2)) return;
  // The long one outlasts the time after which a worker is given up.
  const uint64_t steps = depth_ == 0 && Strikes("stalled call", 100) ? Below(1500) : Below(12);
  ++depth_;
  for (uint64_t i = 0; i < steps; ++i) Step();
  --depth_;
}

void World::Fail(const std::string& violation) {
  outcome_.Update(absl::InternalError(absl::StrCat("at step ", steps_, ", ", violation)));
}

}  // namespace binfleet
