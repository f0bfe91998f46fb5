"""Serves histserv on loopback, which its own command cannot, and prints the address."""

import asyncio

import grpc
from histserv.protos import hist_pb2_grpc
from histserv.service import Histogrammer


async def serve() -> None:
    # The limits are those of histserv's own server.
    limits = [("grpc.max_receive_message_length", 1 << 29), ("grpc.max_send_message_length", -1)]
    server = grpc.aio.server(options=limits)
    hist_pb2_grpc.add_HistogrammerServiceServicer_to_server(Histogrammer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(f"127.0.0.1:{port}", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(serve())
