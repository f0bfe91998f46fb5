#ifndef BINFLEET_KERNELS_CUDA_SCRATCH_H_
#define BINFLEET_KERNELS_CUDA_SCRATCH_H_

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "kernels/backend.h"
#include "kernels/cuda/context.h"

namespace binfleet::cuda {

inline ReducedCells CellsOf(Scratch& scratch) {
  return {scratch.format().storage, scratch.data(), scratch.cells()};
}

class DeviceScratch final : public Scratch {
 public:
  static absl::StatusOr<std::unique_ptr<Scratch>> Zeros(Context& context, CellFormat format,
                                                        size_t cells) {
    const size_t words = cells * format.words();
    BF_ASSIGN_OR_RETURN(auto data,
                        context.read_pool().AllocateZeros<Word>(std::max<size_t>(words, 1)));
    return std::make_unique<DeviceScratch>(context, format, std::move(data), words);
  }

  DeviceScratch(Context& context, CellFormat format, DeviceArray<Word> data, size_t words)
      : context_(context), format_(format), data_(std::move(data)), words_(words) {}

  Word* data() override { return data_.get(); }
  size_t words() const override { return words_; }
  CellFormat format() const override { return format_; }

  absl::Status Read(size_t first, std::span<Word> out) override {
    if (first > words_ || out.size() > words_ - first) {
      return absl::OutOfRangeError("a read passes the end of the scratch");
    }
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    return context_.DownloadNow(out.data(), data_.get() + first, out.size_bytes());
  }

  absl::Status Write(std::span<const Word> from) override {
    if (from.size() != words_) return absl::InternalError("a write does not fit the scratch");
    if (from.empty()) return absl::OkStatus();
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    BF_ASSIGN_OR_RETURN(data_, context_.Upload(context_.read_pool(), from));
    return context_.Synchronize();
  }

 private:
  Context& context_;
  CellFormat format_;
  DeviceArray<Word> data_;
  size_t words_;
};

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_SCRATCH_H_
