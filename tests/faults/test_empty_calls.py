"""A coordinator that thaws finds calls whose clients have left before their first message."""

import grpc
import pytest

import binfleet


def test_a_call_without_a_message_is_refused(programs):
    flags = "binfleetd", "coordinator", "--listen=127.0.0.1:0", "--store=store"
    lead = programs.start(*flags, "--data-dir=data")
    follower = programs.start(*flags, f"--join={lead.address}")
    for coordinator in lead, follower:
        with grpc.insecure_channel(coordinator.address) as channel:
            for method in "Fill", "GetStatus":
                with pytest.raises(grpc.RpcError) as error:
                    channel.stream_unary(f"/binfleet.v1.Fleet/{method}")(iter([]))
                assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert len(binfleet.connect(coordinator.address).status().coordinators) == 2
