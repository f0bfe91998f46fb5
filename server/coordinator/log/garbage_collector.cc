#include "server/coordinator/log/garbage_collector.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "core/status.h"

namespace binfleet {
namespace {

// For objects that were written after their task or their worker had been given up.
constexpr absl::Duration kSweepInterval = absl::Minutes(1);
// A listing of a large store takes long, so the pause after one is this many times as long.
constexpr int kPausePerSweep = 20;

// When an object was named.
struct Origin {
  uint64_t run = 0;
  uint64_t position = 0;
};

std::string Name(const std::string& prefix, Origin origin, uint64_t sequence) {
  return absl::StrFormat("%s%016x-%d-%d", prefix, origin.run, origin.position, sequence);
}

// Empty for a name that the fleet would never give. Such a file is the user's.
std::optional<Origin> OriginOf(const std::string& prefix, const std::string& object) {
  const std::vector<std::string> fields = absl::StrSplit(object, absl::ByAnyChar("-."));
  Origin origin;
  uint64_t sequence = 0;
  uint32_t part = 0;
  const bool parsed = fields.size() == 5 && absl::SimpleHexAtoi(fields[1], &origin.run) &&
                      absl::SimpleAtoi(fields[2], &origin.position) &&
                      absl::SimpleAtoi(fields[3], &sequence) && absl::SimpleAtoi(fields[4], &part);
  if (!parsed || object != PartName(Name(prefix, origin, sequence), part)) return std::nullopt;
  return origin;
}

std::string NameOfObject(const std::string& object) { return object.substr(0, object.find('.')); }

}  // namespace

GarbageCollector::GarbageCollector(ObjectStore& store, std::vector<LogStart> starts,
                                   absl::Duration keep, const Clock& clock)
    : store_(store),
      starts_(std::move(starts)),
      prefix_(absl::StrFormat("%016x-", starts_.front().incarnation)),
      keep_(keep),
      clock_(clock) {}

ObjectPin GarbageCollector::NewName() {
  return Pin(Name(prefix_, {starts_.back().incarnation, synced_}, ++sequence_));
}

ObjectPin GarbageCollector::Pin(const std::string& name, uint32_t parts) {
  const absl::MutexLock lock(&mutex_);
  const auto pin = pins_.try_emplace(name).first;
  pin->second = {pin->second.count + 1, std::max(pin->second.parts, parts)};
  return {&pin->first, [this, pin](const std::string* /*name*/) {
            const absl::MutexLock releasing(&mutex_);
            if (--pin->second.count > 0) return;
            for (uint32_t part = 0; part < pin->second.parts; ++part) {
              AddGarbage(PartName(pin->first, part));
            }
            wants_sweep_ = wants_sweep_ || pin->second.parts == 0;
            pins_.erase(pin);
          }};
}

bool GarbageCollector::IsPinned(const std::string& object) const {
  if (!OriginOf(prefix_, object)) return false;
  const absl::MutexLock lock(&mutex_);
  return pins_.contains(NameOfObject(object));
}

std::vector<std::string> GarbageCollector::ListPinned() const {
  const absl::MutexLock lock(&mutex_);
  std::vector<std::string> objects;
  for (const auto& [name, pins] : pins_) {
    for (uint32_t part = 0; part < pins.parts; ++part) objects.push_back(PartName(name, part));
  }
  return objects;
}

absl::StatusOr<GarbageCollector::Newer> GarbageCollector::ListNewer() const {
  BF_ASSIGN_OR_RETURN(std::vector<std::string> objects, store_.List(prefix_));
  Newer newer;
  for (std::string& object : objects) {
    const std::optional<Origin> origin = OriginOf(prefix_, object);
    if (!origin || HasPosition(starts_, origin->run, origin->position)) continue;
    newer.objects.push_back(std::move(object));
    newer.position = std::max(newer.position, origin->position);
  }
  return newer;
}

absl::Status GarbageCollector::RecordLoss(uint64_t run, uint64_t position) const {
  return store_.Put(PartName(Name(prefix_, {run, position}, /*sequence=*/0), 0), {});
}

void GarbageCollector::AddGarbage(const std::string& object) {
  const auto [entry, added] = garbage_.insert(object);
  if (added) due_.emplace_back(clock_.Now() + keep_, entry);
}

absl::Status GarbageCollector::Sweep() {
  const MonotonicTime began = clock_.Now();
  {
    const absl::MutexLock lock(&mutex_);
    if (began < earliest_sweep_ + (wants_sweep_ ? absl::ZeroDuration() : kSweepInterval)) {
      return absl::OkStatus();
    }
    wants_sweep_ = false;
  }
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> objects, store_.List(prefix_));
  for (const std::string& object : objects) {
    const std::optional<Origin> origin = OriginOf(prefix_, object);
    if (!origin || !HasPosition(starts_, origin->run, origin->position)) continue;
    const absl::MutexLock lock(&mutex_);
    if (!pins_.contains(NameOfObject(object))) AddGarbage(object);
  }
  const absl::MutexLock lock(&mutex_);
  earliest_sweep_ = clock_.Now() + kPausePerSweep * (clock_.Now() - began);
  return absl::OkStatus();
}

absl::Status GarbageCollector::Collect() {
  absl::Status status = Sweep();
  std::vector<std::string> objects;
  {
    const absl::MutexLock lock(&mutex_);
    for (; !due_.empty() && due_.front().first <= clock_.Now(); due_.pop_front()) {
      objects.push_back(std::move(garbage_.extract(due_.front().second).value()));
    }
  }
  if (!objects.empty()) status.Update(store_.DeleteAll(objects));
  if (status.ok()) return status;
  const absl::MutexLock lock(&mutex_);
  wants_sweep_ = true;
  earliest_sweep_ = std::max(earliest_sweep_, clock_.Now() + absl::Seconds(1));
  return status;
}

}  // namespace binfleet
