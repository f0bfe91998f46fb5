#include "client/formats/io/spill_buffer.h"

#include <algorithm>
#include <cstring>

#include "core/status.h"

namespace binfleet {
namespace {

constexpr size_t kTailBytes = size_t{2} << 20;

}  // namespace

absl::Status SpillBuffer::Append(std::span<const std::byte> bytes) {
  tail_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (tail_.size() < kTailBytes) return absl::OkStatus();
  if (!file_) {
    BF_ASSIGN_OR_RETURN(file_, BufferedFile::Scratch(folder_));
  }
  BF_RETURN_IF_ERROR(file_->Write(tail_));
  written_ += tail_.size();
  tail_.clear();
  return file_->Flush();
}

absl::Status SpillBuffer::Read(uint64_t offset, std::span<std::byte> bytes) const {
  const size_t on_disk = offset < written_ ? std::min(bytes.size(), written_ - offset) : 0;
  if (on_disk < bytes.size()) {
    std::memcpy(&bytes[on_disk], &tail_[offset + on_disk - written_], bytes.size() - on_disk);
  }
  return on_disk == 0 ? absl::OkStatus() : file_->ReadAt(offset, bytes.first(on_disk));
}

}  // namespace binfleet
