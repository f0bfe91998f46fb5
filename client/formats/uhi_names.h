// What UHI and boost-histogram call things, for reading and writing alike.
#ifndef BINFLEET_CLIENT_FORMATS_UHI_NAMES_H_
#define BINFLEET_CLIENT_FORMATS_UHI_NAMES_H_

#include <array>

namespace binfleet {

inline constexpr int kUhiSchema = 1;

// Sections of writer_info.
inline constexpr char kBoostSection[] = "boost-histogram";
inline constexpr char kBinfleetSection[] = "binfleet";

// By the number of a Storage, and of a Transform.
inline constexpr std::array kUhiStorages = {"double", "int", "weighted", "mean", "weighted_mean"};
inline constexpr std::array kUhiTransforms = {"", "log", "sqrt", "pow"};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_NAMES_H_
