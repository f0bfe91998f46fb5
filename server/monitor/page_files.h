#ifndef BINFLEET_SERVER_MONITOR_PAGE_FILES_H_
#define BINFLEET_SERVER_MONITOR_PAGE_FILES_H_

#include <span>
#include <string_view>

namespace binfleet {

struct PageFile {
  std::string_view name;
  std::string_view type;
  std::string_view text;
};

// The files of page/, which the build puts into the program. They hold no data.
std::span<const PageFile> PageFiles();

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MONITOR_PAGE_FILES_H_
