#ifndef BINFLEET_CORE_BYTES_H_
#define BINFLEET_CORE_BYTES_H_

#include <cstdint>
#include <string>

namespace binfleet {

// "512 B", "1.5 GiB".
std::string FormatBytes(double bytes);

inline std::string FormatBytes(uint64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

}  // namespace binfleet

#endif  // BINFLEET_CORE_BYTES_H_
