#ifndef BINFLEET_CORE_VERSION_H_
#define BINFLEET_CORE_VERSION_H_

namespace binfleet {

// The build reads the version from this line.
inline constexpr char kVersion[] = "0.2.0";

inline constexpr char kDefaultAddress[] = "127.0.0.1:7460";

}  // namespace binfleet

#endif  // BINFLEET_CORE_VERSION_H_
