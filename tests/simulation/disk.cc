#include "tests/simulation/disk.h"

#include <algorithm>
#include <utility>

#include "core/status.h"

namespace binfleet {

void SimulatedDisk::Contents::Remember(uint64_t offset, uint64_t count) {
  offset = std::min<uint64_t>(offset, bytes.size());
  unsynced.push_back({bytes.size(), offset, bytes.substr(offset, count)});
}

class SimulatedDisk::MountedFile final : public File {
 public:
  MountedFile(std::string name, std::shared_ptr<Contents> contents, Hook before, Hook before_sync)
      : name_(std::move(name)),
        contents_(std::move(contents)),
        before_(std::move(before)),
        before_sync_(std::move(before_sync)) {}

  const std::string& path() const override { return name_; }
  absl::StatusOr<uint64_t> Size() const override { return contents_->bytes.size(); }

  absl::StatusOr<size_t> Read(uint64_t offset, std::span<char> out) const override {
    return offset > contents_->bytes.size() ? 0
                                            : contents_->bytes.copy(out.data(), out.size(), offset);
  }

  absl::Status Write(uint64_t offset, std::string_view bytes) override {
    BF_RETURN_IF_ERROR(before_());
    contents_->Remember(offset, bytes.size());
    contents_->bytes.resize(std::max(contents_->bytes.size(), offset + bytes.size()));
    bytes.copy(&contents_->bytes[offset], bytes.size());
    return absl::OkStatus();
  }

  // This disk is never full.
  absl::Status Allocate(uint64_t /*offset*/, uint64_t /*count*/) override { return before_(); }

  absl::Status Truncate(uint64_t size) override {
    BF_RETURN_IF_ERROR(before_());
    contents_->Remember(size, UINT64_MAX);
    contents_->bytes.resize(size);
    return absl::OkStatus();
  }

  absl::Status Sync() override {
    BF_RETURN_IF_ERROR(before_sync_());
    BF_RETURN_IF_ERROR(before_());
    contents_->unsynced.clear();
    return absl::OkStatus();
  }

 private:
  const std::string name_;
  const std::shared_ptr<Contents> contents_;
  const Hook before_;
  const Hook before_sync_;
};

class SimulatedDisk::MountedDirectory final : public Directory {
 public:
  MountedDirectory(SimulatedDisk& disk, Hook before, Hook before_sync)
      : files_(disk.files_), before_(std::move(before)), before_sync_(std::move(before_sync)) {}

  const std::string& path() const override { return path_; }
  absl::StatusOr<uint64_t> FreeBytes() const override { return uint64_t{1} << 40; }

  absl::StatusOr<std::vector<std::string>> List() const override {
    std::vector<std::string> names;
    for (const auto& [name, contents] : files_) names.push_back(name);
    return names;
  }

  absl::StatusOr<std::unique_ptr<File>> Open(const std::string& name, Mode mode) override {
    if (!files_.contains(name)) {
      if (mode == Mode::kExisting) return absl::NotFoundError("there is no " + name);
      BF_RETURN_IF_ERROR(before_());
      files_[name] = std::make_shared<Contents>();
    }
    return std::make_unique<MountedFile>(name, files_[name], before_, before_sync_);
  }

  absl::Status Remove(const std::string& name) override {
    BF_RETURN_IF_ERROR(before_());
    files_.erase(name);
    return absl::OkStatus();
  }

  absl::Status Sync() override {
    BF_RETURN_IF_ERROR(before_sync_());
    BF_RETURN_IF_ERROR(before_());
    for (const auto& [name, contents] : files_) contents->named = true;
    return absl::OkStatus();
  }

 private:
  const std::string path_ = "simulated";
  std::map<std::string, std::shared_ptr<Contents>>& files_;
  const Hook before_;
  const Hook before_sync_;
};

std::unique_ptr<Directory> SimulatedDisk::Mount(Hook before, Hook before_sync) {
  return std::make_unique<MountedDirectory>(*this, std::move(before), std::move(before_sync));
}

void SimulatedDisk::CutPower(World& world) {
  std::erase_if(files_, [&](const auto& file) { return !file.second->named && world.OneIn(2); });
  for (const auto& [name, contents] : files_) {
    const size_t kept = world.Below(contents->unsynced.size() + 1);
    for (; contents->unsynced.size() > kept; contents->unsynced.pop_back()) {
      const Undo& undo = contents->unsynced.back();
      contents->bytes.resize(undo.size);
      undo.bytes.copy(&contents->bytes[undo.offset], undo.bytes.size());
    }
    contents->unsynced.clear();
    contents->named = true;
  }
}

}  // namespace binfleet
