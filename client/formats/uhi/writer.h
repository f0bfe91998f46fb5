// Describes histograms in UHI's words, whatever the format.
#ifndef BINFLEET_CLIENT_FORMATS_UHI_WRITER_H_
#define BINFLEET_CLIENT_FORMATS_UHI_WRITER_H_

#include "client/formats/uhi/contents.h"
#include "nlohmann/json_fwd.hpp"

namespace binfleet {

// Plain UHI, less the cells.
nlohmann::json DescribeSpec(const Spec& spec);

// One histogram of a snapshot, less its cells.
nlohmann::json Describe(const Contents& contents, size_t position);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_WRITER_H_
