// What UHI and boost-histogram call things, for reading and writing alike.
#ifndef BINFLEET_CLIENT_FORMATS_UHI_NAMES_H_
#define BINFLEET_CLIENT_FORMATS_UHI_NAMES_H_

#include <array>

namespace binfleet {

inline constexpr int kUhiSchema = 1;

inline constexpr int kSnapshotVersion = 2;

// The name that a file's one histogram gets if it has none.
inline constexpr char kBareName[] = "histogram";

// Sections of writer_info.
inline constexpr char kBoostSection[] = "boost-histogram";
inline constexpr char kBinfleetSection[] = "binfleet";
inline constexpr char kSectionPath[] = "writer_info/binfleet";  // In HDF5.

// By the number of a Storage, and of a Transform.
inline constexpr std::array kUhiStorages = {"double", "int", "weighted", "mean", "weighted_mean"};
inline constexpr std::array kUhiTransforms = {"", "log", "sqrt", "pow"};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_NAMES_H_
