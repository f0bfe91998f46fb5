#include "server/coordinator/log/garbage_collector.h"

#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "core/status.h"

namespace binfleet {
namespace {

std::string Name(const std::string& prefix, uint64_t run, uint64_t sequence) {
  return absl::StrFormat("%s%016x-%d", prefix, run, sequence);
}

// Empty for a name that the fleet would never give. Such a file is the user's.
std::optional<uint64_t> RunOf(const std::string& prefix, const std::string& object) {
  const std::vector<std::string> fields = absl::StrSplit(object, absl::ByAnyChar("-."));
  uint64_t run = 0;
  uint64_t sequence = 0;
  uint32_t part = 0;
  const bool parsed = fields.size() == 4 && absl::SimpleHexAtoi(fields[1], &run) &&
                      absl::SimpleAtoi(fields[2], &sequence) && absl::SimpleAtoi(fields[3], &part);
  if (!parsed || object != PartName(Name(prefix, run, sequence), part)) return std::nullopt;
  return run;
}

}  // namespace

GarbageCollector::GarbageCollector(ObjectStore& store, uint64_t fleet, uint64_t run)
    : store_(store), prefix_(absl::StrFormat("%016x-", fleet)), run_(run) {}

ObjectPin GarbageCollector::NewName() {
  absl::ReleasableMutexLock lock(&mutex_);
  const uint64_t sequence = ++sequence_;
  lock.Release();
  return Pin(Name(prefix_, run_, sequence));
}

ObjectPin GarbageCollector::Pin(const std::string& name) {
  const absl::MutexLock lock(&mutex_);
  const auto pin = pins_.try_emplace(name).first;
  ++pin->second;
  return {&pin->first, [this, pin](const std::string* /*name*/) {
            const absl::MutexLock releasing(&mutex_);
            if (--pin->second > 0) return;
            pins_.erase(pin);
            has_garbage_ = true;
          }};
}

bool GarbageCollector::IsPinned(const std::string& object) const {
  if (!RunOf(prefix_, object)) return false;
  const absl::MutexLock lock(&mutex_);
  return pins_.contains(object.substr(0, object.find('.')));
}

absl::StatusOr<std::set<uint64_t>> GarbageCollector::ListRuns() const {
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> objects, store_.List(prefix_));
  std::set<uint64_t> runs;
  for (const std::string& object : objects) {
    if (const std::optional<uint64_t> run = RunOf(prefix_, object)) runs.insert(*run);
  }
  return runs;
}

bool GarbageCollector::has_garbage() const {
  const absl::MutexLock lock(&mutex_);
  return has_garbage_;
}

absl::Status GarbageCollector::Collect() {
  {
    const absl::MutexLock lock(&mutex_);
    has_garbage_ = false;
  }
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> objects, store_.List(prefix_));
  absl::Status status;
  for (const std::string& object : objects) {
    if (RunOf(prefix_, object) && !IsPinned(object)) status.Update(store_.Delete(object));
  }
  return status;
}

}  // namespace binfleet
