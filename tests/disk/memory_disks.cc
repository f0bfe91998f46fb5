#include "tests/disk/memory_disks.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "core/status.h"

namespace binfleet {
namespace {

constexpr uint64_t kSectorBytes = 512;

std::shared_ptr<const std::string> ShareBytes(std::string bytes) {
  return std::make_shared<const std::string>(std::move(bytes));
}

bool Chance(double share, std::mt19937& random) {
  return std::bernoulli_distribution(share)(random);
}

// How much survives. Each file has its own share, and so have the names.
double DrawShare(Fate fate, std::mt19937& random) {
  constexpr std::array kShares = {0.0, 0.5, 0.5, 0.9, 1.0};
  if (fate == Fate::kMixed) return kShares[random() % kShares.size()];
  return fate == Fate::kKept ? 1 : 0;
}

void Put(std::string_view bytes, uint64_t offset, std::string& file) {
  file.resize(std::max(file.size(), offset + bytes.size()));
  file.replace(offset, bytes.size(), bytes);
}

}  // namespace

void DiskState::Write::ApplyTo(std::string& file) const {
  if (bytes == nullptr) return file.resize(offset);
  Put(*bytes, offset, file);
}

// Losing any pieces gives all that a disk could by writing them in another order.
void DiskState::Write::TearInto(std::string& file, double share, std::mt19937& random) const {
  if (bytes == nullptr || Chance(0.5, random)) {
    if (Chance(share, random)) ApplyTo(file);
    return;
  }
  if (Chance(share, random)) Put("", offset + bytes->size(), file);
  for (size_t first = 0, count = 0; first < bytes->size(); first += count) {
    count = std::min(bytes->size() - first, kSectorBytes - (offset + first) % kSectorBytes);
    if (Chance(0.5, random)) count = 1 + random() % count;
    if (Chance(share, random)) Put({&(*bytes)[first], count}, offset + first, file);
  }
}

void DiskState::Naming::ApplyTo(Names& names) const {
  if (names.contains(from) && names[from] == inode) names.erase(from);
  if (!to.empty()) names[to] = inode;
}

DiskState::DiskState(const Files& synced) {
  for (const auto& [name, text] : synced) {
    visible_[name] = synced_[name] = inodes_.size();
    const Bytes bytes = ShareBytes(text);
    inodes_.push_back({bytes, bytes});
  }
}

void DiskState::SyncNames() {
  synced_ = visible_;
  unsynced_.clear();
}

uint64_t DiskState::TakenBytes() const {
  uint64_t bytes = 0;
  for (const auto& [name, inode] : visible_) bytes += inodes_[inode].taken();
  return bytes;
}

uint64_t DiskState::FreeBytes() const { return capacity_ - std::min(capacity_, TakenBytes()); }

Files DiskState::Visible() const {
  Files files;
  for (const auto& [name, inode] : visible_) files[name] = *inodes_[inode].visible;
  return files;
}

Files DiskState::AfterPowerCut(Fate fate, std::mt19937& random) const {
  Names names = synced_;
  const double share_of_names = DrawShare(fate, random);
  for (const Naming& naming : unsynced_) {
    if (Chance(share_of_names, random)) naming.ApplyTo(names);
  }
  Files files;
  for (const auto& [name, inode] : names) {
    std::string& file = files[name] = *inodes_[inode].synced;
    const double share = DrawShare(fate, random);
    for (const Write& write : inodes_[inode].unsynced) write.TearInto(file, share, random);
  }
  return files;
}

std::vector<DiskState> Moment::AfterPowerCut(Fate fate, uint32_t seed) const {
  std::mt19937 random(seed);
  std::vector<DiskState> images;
  images.reserve(disks.size());
  for (const DiskState& disk : disks) images.emplace_back(disk.AfterPowerCut(fate, random));
  return images;
}

class MemoryDisks::MemoryFile final : public File {
 public:
  MemoryFile(MemoryDisks& owner, size_t disk, size_t inode, std::string path)
      : owner_(owner), disk_(disk), inode_(inode), path_(std::move(path)) {}

  const std::string& path() const override { return path_; }

  absl::StatusOr<uint64_t> Size() const override {
    const std::lock_guard lock(owner_.mutex_);
    return inode().visible->size();
  }

  absl::StatusOr<size_t> Read(uint64_t offset, std::span<char> out) const override {
    const std::lock_guard lock(owner_.mutex_);
    const std::string& bytes = *inode().visible;
    return offset < bytes.size() ? bytes.copy(out.data(), out.size(), offset) : 0;
  }

  absl::Status Write(uint64_t offset, std::string_view bytes) override {
    const std::lock_guard lock(owner_.mutex_);
    BF_RETURN_IF_ERROR(CheckRoom(offset + bytes.size(), "write"));
    absl::Status status = owner_.Attempt(disk_, "write " + path_);
    if (!status.ok()) bytes.remove_suffix((bytes.size() + 1) / 2);
    if (!bytes.empty()) Change({offset, ShareBytes(std::string(bytes))});
    return status;
  }

  absl::Status Allocate(uint64_t offset, uint64_t count) override {
    const std::lock_guard lock(owner_.mutex_);
    BF_RETURN_IF_ERROR(CheckRoom(offset + count, "grow"));
    BF_RETURN_IF_ERROR(owner_.Attempt(disk_, "grow " + path_));
    inode().allocated = std::max(inode().allocated, offset + count);
    return absl::OkStatus();
  }

  absl::Status Truncate(uint64_t size) override {
    const std::lock_guard lock(owner_.mutex_);
    BF_RETURN_IF_ERROR(owner_.Attempt(disk_, "truncate " + path_));
    Change({size});
    inode().allocated = 0;
    return absl::OkStatus();
  }

  absl::Status Sync() override {
    const std::lock_guard lock(owner_.mutex_);
    if (absl::Status status = owner_.AttemptSync(disk_, path_); !status.ok()) {
      for (DiskState::Write& write : inode().unsynced) write.forgotten = write.bytes != nullptr;
      return status;
    }
    std::string bytes = *inode().synced;
    for (const DiskState::Write& write : std::exchange(inode().unsynced, {})) {
      if (!write.forgotten) write.ApplyTo(bytes);
    }
    bytes.resize(inode().visible->size());
    inode().synced = ShareBytes(std::move(bytes));
    return absl::OkStatus();
  }

 private:
  DiskState::Inode& inode() const { return owner_.disks_[disk_].inodes_[inode_]; }

  absl::Status CheckRoom(uint64_t size, const char* action) const {
    if (size <= inode().taken() + owner_.disks_[disk_].FreeBytes()) return absl::OkStatus();
    return absl::ErrnoToStatus(ENOSPC, absl::StrCat("cannot ", action, " ", path_));
  }

  void Change(const DiskState::Write& write) {
    std::string bytes = *inode().visible;
    write.ApplyTo(bytes);
    inode().visible = ShareBytes(std::move(bytes));
    inode().unsynced.push_back(write);
  }

  MemoryDisks& owner_;
  const size_t disk_;
  const size_t inode_;
  const std::string path_;
};

class MemoryDisks::MemoryDirectory final : public Directory {
 public:
  MemoryDirectory(MemoryDisks& owner, size_t disk)
      : owner_(owner), disk_(disk), path_(absl::StrCat("disk", disk)) {}

  const std::string& path() const override { return path_; }

  absl::StatusOr<std::vector<std::string>> List() const override {
    const std::lock_guard lock(owner_.mutex_);
    std::vector<std::string> names;
    for (const auto& [name, inode] : state().visible_) names.push_back(name);
    return names;
  }

  absl::StatusOr<std::unique_ptr<File>> Open(const std::string& name, Mode mode) override {
    const std::lock_guard lock(owner_.mutex_);
    if (!state().visible_.contains(name)) {
      if (mode == Mode::kExisting) return absl::NotFoundError("cannot open " + PathOf(name));
      BF_RETURN_IF_ERROR(owner_.Attempt(disk_, "open " + PathOf(name)));
      Change({state().inodes_.size(), "", name});
      state().inodes_.push_back({ShareBytes(""), ShareBytes("")});
    }
    return std::make_unique<MemoryFile>(owner_, disk_, state().visible_[name], PathOf(name));
  }

  absl::Status Remove(const std::string& name) override {
    const std::lock_guard lock(owner_.mutex_);
    if (!state().visible_.contains(name)) return absl::OkStatus();
    BF_RETURN_IF_ERROR(owner_.Attempt(disk_, "remove " + PathOf(name)));
    Change({state().visible_[name], name, ""});
    return absl::OkStatus();
  }

  absl::Status Sync() override {
    const std::lock_guard lock(owner_.mutex_);
    BF_RETURN_IF_ERROR(owner_.AttemptSync(disk_, path_));
    state().SyncNames();
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> FreeBytes() const override {
    const std::lock_guard lock(owner_.mutex_);
    return state().FreeBytes();
  }

 private:
  DiskState& state() const { return owner_.disks_[disk_]; }

  void Change(const DiskState::Naming& naming) {
    naming.ApplyTo(state().visible_);
    state().unsynced_.push_back(naming);
  }

  MemoryDisks& owner_;
  const size_t disk_;
  const std::string path_;
};

MemoryDisks::MemoryDisks(std::vector<DiskState> disks) : disks_(std::move(disks)) {
  for (size_t disk = 0; disk < disks_.size(); ++disk) {
    disks_[disk].SyncNames();
    directories_.push_back(std::make_unique<MemoryDirectory>(*this, disk));
  }
}

MemoryDisks::~MemoryDisks() = default;

Directory& MemoryDisks::directory(size_t disk) { return *directories_[disk]; }

std::unique_ptr<Directory> MemoryDisks::NewDirectory(size_t disk) {
  return std::make_unique<MemoryDirectory>(*this, disk);
}

void MemoryDisks::SetFreeBytes(size_t disk, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  disks_[disk].capacity_ = disks_[disk].TakenBytes() + bytes;
}

Moment MemoryDisks::Now() const {
  const std::lock_guard lock(mutex_);
  return {"end", disks_};
}

std::vector<Moment> MemoryDisks::moments() const {
  const std::lock_guard lock(mutex_);
  return moments_;
}

size_t MemoryDisks::syncs() const {
  const std::lock_guard lock(mutex_);
  return moments_.size();
}

void MemoryDisks::Fail(size_t disk, int error, uint64_t after, uint64_t count) {
  const std::lock_guard lock(mutex_);
  fault_ = {disk, error, after, count};
}

uint64_t MemoryDisks::failures() const {
  const std::lock_guard lock(mutex_);
  return failures_;
}

absl::Status MemoryDisks::Attempt(size_t disk, const std::string& call) {
  if (disk != fault_.disk || fault_.count == 0) return absl::OkStatus();
  if (fault_.after > 0) {
    --fault_.after;
    return absl::OkStatus();
  }
  --fault_.count;
  ++failures_;
  return absl::ErrnoToStatus(fault_.error, "cannot " + call);
}

absl::Status MemoryDisks::AttemptSync(size_t disk, const std::string& path) {
  return Attempt(disk, moments_.emplace_back(Moment{"sync " + path, disks_}).call);
}

}  // namespace binfleet
