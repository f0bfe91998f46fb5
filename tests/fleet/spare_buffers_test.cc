#include "client/spare_buffers.h"

#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace binfleet {
namespace {

TEST(SpareBuffersTest, ABufferKeepsItsOwnBytesAndGetsNoOtherThreads) {
  const auto run = [](char own) {
    for (size_t i = 0; i < 200; ++i) {
      const size_t bytes = (i * 37 % 23) << 15;
      std::string buffer(i, own);
      ReserveFromSpares(buffer, bytes);
      ASSERT_GE(buffer.capacity(), bytes);
      ASSERT_EQ(buffer, std::string(i, own));
      buffer.resize(bytes, own);
      KeepAsSpare(std::move(buffer));
    }
  };
  std::vector<std::jthread> threads;
  for (const char own : {'a', 'b', 'c'}) threads.emplace_back(run, own);
}

}  // namespace
}  // namespace binfleet
