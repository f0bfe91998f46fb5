#include "client/formats/io/text_stream.h"

#define ZLIB_CONST
#include <zlib.h>

#include <new>
#include <utility>

#include "client/formats/io/magic.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr size_t kTextPieceBytes = size_t{256} << 10;
constexpr int kGzipWindow = 16 + MAX_WBITS;

}  // namespace

void TextStream::EndInflate::operator()(z_stream_s* stream) const {
  inflateEnd(stream);
  delete stream;
}

TextStream::TextStream(BufferedFile& file, std::string name, std::string start)
    : file_(file),
      name_(std::move(name)),
      piece_(std::move(start)),
      unread_(piece_),
      bytes_read_(piece_.size()) {
  if (FindMagic(piece_) != Magic::kGzip) return;
  gzip_.reset(new z_stream{});
  if (inflateInit2(gzip_.get(), kGzipWindow) != Z_OK) throw std::bad_alloc();
}

absl::StatusOr<std::string> TextStream::Read(size_t size) {
  std::string text(size, '\0');
  size_t done = 0;
  while (done < size) {
    if (unread_.empty()) {
      BF_ASSIGN_OR_RETURN(piece_, file_.Read(kTextPieceBytes));
      unread_ = piece_;
      bytes_read_ += piece_.size();
      if (piece_.empty() && in_member_) {
        return Invalid(name_, ": the gzip stream is cut short");
      }
      if (piece_.empty()) break;
    }
    if (gzip_ != nullptr) {
      BF_ASSIGN_OR_RETURN(const size_t count, Inflate(text.data() + done, size - done));
      done += count;
    } else {
      const size_t count = unread_.copy(text.data() + done, size - done);
      unread_.remove_prefix(count);
      done += count;
    }
  }
  text.resize(done);
  return text;
}

absl::Status TextStream::ReadAll(const ByteSink& sink) {
  while (true) {
    BF_ASSIGN_OR_RETURN(const std::string piece, Read(kTextPieceBytes));
    if (piece.empty()) return absl::OkStatus();
    BF_RETURN_IF_ERROR(sink(piece));
  }
}

absl::StatusOr<size_t> TextStream::Inflate(char* output, size_t size) {
  gzip_->next_in = reinterpret_cast<const Bytef*>(unread_.data());
  gzip_->avail_in = unread_.size();
  gzip_->next_out = reinterpret_cast<Bytef*>(output);
  gzip_->avail_out = size;
  const int result = inflate(gzip_.get(), Z_NO_FLUSH);
  if (result != Z_OK && result != Z_STREAM_END) {
    return Invalid(name_, ": the gzip stream is damaged: ",
                   gzip_->msg != nullptr ? gzip_->msg : zError(result));
  }
  unread_.remove_prefix(unread_.size() - gzip_->avail_in);
  const size_t count = size - gzip_->avail_out;
  in_member_ = result == Z_OK;
  if (!in_member_) inflateReset(gzip_.get());
  return count;
}

}  // namespace binfleet
