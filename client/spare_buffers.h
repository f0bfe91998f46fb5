// Keeps a few of the buffers of tasks' messages for the next ones. malloc would give their memory
// back to the system after each task, and faulting it in again costs more than binning the rows.
// Both functions are thread-safe, and take no lock that a fork could leave held.
#ifndef BINFLEET_CLIENT_SPARE_BUFFERS_H_
#define BINFLEET_CLIENT_SPARE_BUFFERS_H_

#include <cstddef>
#include <string>

namespace binfleet {

// Like buffer.reserve(bytes), but moves a large buffer into a spare one if there is any.
void ReserveFromSpares(std::string& buffer, size_t bytes);

// Keeps the buffer if it is large and there is room, and otherwise frees it.
void KeepAsSpare(std::string buffer);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_SPARE_BUFFERS_H_
