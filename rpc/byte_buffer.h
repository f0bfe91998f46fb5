// Between gRPC's buffers and messages.
#ifndef BINFLEET_RPC_BYTE_BUFFER_H_
#define BINFLEET_RPC_BYTE_BUFFER_H_

#include <span>
#include <vector>

#include "google/protobuf/message_lite.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "rpc/packet.h"

namespace binfleet {

// Copies nothing. The buffer keeps the packets alive.
inline grpc::ByteBuffer BorrowBytes(std::span<const Packet> pieces) {
  std::vector<grpc::Slice> slices;
  slices.reserve(pieces.size());
  for (const Packet& piece : pieces) {
    slices.emplace_back(
        const_cast<char*>(piece->data()), piece->size(),
        [](void* kept) { delete static_cast<Packet*>(kept); }, new Packet(piece));
  }
  return {slices.data(), slices.size()};
}

// Leaves the buffer empty.
inline bool ParseBytes(grpc::ByteBuffer& buffer, google::protobuf::MessageLite& message) {
  grpc::ByteBuffer taken;
  taken.Swap(&buffer);
  grpc::ProtoBufferReader reader(&taken);
  return reader.status().ok() && message.ParseFromZeroCopyStream(&reader);
}

}  // namespace binfleet

#endif  // BINFLEET_RPC_BYTE_BUFFER_H_
