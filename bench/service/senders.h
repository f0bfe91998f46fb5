// The kinds of client, and the peers that they are measured against.
#ifndef BINFLEET_BENCH_SERVICE_SENDERS_H_
#define BINFLEET_BENCH_SERVICE_SENDERS_H_

#include <cstdint>
#include <functional>
#include <string>

#include "bench/service/workload.h"

namespace binfleet::bench {

// Sends a client's input once, as tasks of this name, on a connection of its own. An empty name
// gives tasks with no key. Returns the bytes that it sent.
using Sender = std::function<absl::StatusOr<uint64_t>(const std::string& name)>;

// The C++ library, which bins the rows. The arguments must outlive the sender.
absl::StatusOr<Sender> LibrarySender(const Case& run, const Input& input,
                                     const std::string& address);

// Fills a ledger quickly: one task has all the rows, and carries an entry for each task that the
// library would send. Every entry has the contents of the first of those.
absl::StatusOr<Sender> BulkSender(const Case& run, const Input& input, const std::string& address);

// gRPC's generated stub, which streams the columns as they are. Its messages are made beforehand.
Sender PlainSender(const Case& run, const Input& input, const std::string& address);

// A bare gRPC server that reads fills and drops them. It prints "ready HOST:PORT", and serves until
// it is stopped.
absl::Status ServeSink();

// Bytes a second of writing 1 GiB to a new file, with an fdatasync after every 64 MiB.
absl::StatusOr<double> SyncedWriteRate(const std::string& path);

}  // namespace binfleet::bench

#endif  // BINFLEET_BENCH_SERVICE_SENDERS_H_
