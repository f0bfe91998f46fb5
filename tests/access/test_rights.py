"""Every RPC of a lead and a follower, with no token, a wrong one, and each kind that is known."""

import contextlib
import hashlib

import grpc
import pytest
from daemons import FLEET, METHODS, REFLECTION, booking, call, eventually, outcome, start

TOKENS = ["read", "fill", "admin", "a-read", "a-fill", "a-admin", "worker", "coordinator"]
ADMIN = {"admin"}
FILL = {"fill", *ADMIN}
READ = {"read", *FILL}
ANY_CLIENT = READ | {f"a-{name}" for name in READ}


@pytest.fixture(scope="module", params=["lead", "follower"])
def role(request):
    return request.param


@pytest.fixture(scope="module")
def secured(role, secured, followed):
    return secured if role == "lead" else followed


def named(book):
    return {"book": {"name": book}}


def empty(_):
    return {}


FETCH = "binfleet.worker.v1.Segments/Fetch"
PAGE_DATA = "binfleet.lead.v1.Lead/GetPageData"
# Who may call each method, and its request for a book. If that names the book, the `a-` tokens may
# do to `a-book` what their namesakes may do to all.
EXPECTED = {
    f"{FLEET}/CreateBook": (FILL, booking),
    f"{FLEET}/GetBook": (READ, named),
    f"{FLEET}/ListBooks": (ANY_CLIENT, empty),
    f"{FLEET}/ResetBook": (ADMIN, named),
    f"{FLEET}/DeleteBook": (ADMIN, named),
    f"{FLEET}/GetBookSummary": (READ, named),
    f"{FLEET}/AddHistograms": (FILL, named),
    f"{FLEET}/RemoveHistograms": (ADMIN, named),
    f"{FLEET}/ResetHistograms": (ADMIN, named),
    f"{FLEET}/DropLabels": (ADMIN, named),
    f"{FLEET}/Fill": (FILL, lambda book: {"task": named(book), "commit": True}),
    f"{FLEET}/FindTask": (READ, named),
    f"{FLEET}/ListTasks": (READ, named),
    f"{FLEET}/Read": (READ, named),
    f"{FLEET}/PoissonNll": (READ, named),
    f"{FLEET}/GetStatus": (ANY_CLIENT, empty),
    f"{FLEET}/DrainWorker": (ADMIN, empty),
    f"{FLEET}/RetireWorker": (ADMIN, empty),
    "binfleet.worker.v1.Registry/Register": ({"worker"}, empty),
    "binfleet.worker.v1.Registry/Heartbeat": ({"worker"}, empty),
    "binfleet.worker.v1.Registry/Leave": ({"worker"}, empty),
    "binfleet.worker.v1.Registry/PutObject": ({"worker"}, empty),
    "binfleet.worker.v1.Registry/GetObject": ({"worker"}, empty),
    FETCH: ({"worker"}, empty),
    "binfleet.lead.v1.Lead/Heartbeat": ({"coordinator"}, empty),
    "binfleet.lead.v1.Lead/Stage": ({"coordinator"}, empty),
    "binfleet.lead.v1.Lead/CheckObject": ({"coordinator"}, empty),
    PAGE_DATA: ({"coordinator"}, empty),
    "binfleet.worker.v1.Worker/Apply": ({"coordinator"}, empty),
    "binfleet.worker.v1.Worker/Collect": ({"coordinator"}, empty),
    "binfleet.worker.v1.Worker/Save": ({"coordinator"}, empty),
    "binfleet.worker.v1.Worker/Load": ({"coordinator"}, empty),
    "binfleet.worker.v1.Worker/Import": ({"coordinator"}, empty),
    "binfleet.worker.v1.Worker/NewCommunicator": ({"coordinator"}, empty),
    "binfleet.worker.v1.Worker/JoinCommunicator": ({"coordinator"}, empty),
}
# The standard services need no right, and have tests of their own.
GUARDED = [method for method in METHODS if not method.startswith("grpc.")]
REFUSALS = "UNAUTHENTICATED", "PERMISSION_DENIED"


def at_worker(method):
    return method.startswith("binfleet.worker.v1.Worker/")


def is_served(role, method):
    return (role, method) != ("lead", FETCH)


def channel_for(secured, method):
    return secured.worker_channel if at_worker(method) else secured.channel


@pytest.mark.parametrize("method", GUARDED)
def test_no_token_and_wrong_ones(secured, role, method):
    good = secured.token("coordinator" if at_worker(method) else "admin")
    stored = hashlib.sha256(good.encode()).hexdigest()
    for token in None, "bft_wrong", good[:-1], good + "x", good.swapcase(), stored:
        code, message = outcome(channel_for(secured, method), method, token=token)
        assert code == ("UNAUTHENTICATED" if is_served(role, method) else "UNIMPLEMENTED")
        assert "bft_" not in message


@pytest.mark.parametrize("book", ["a-book", "b-a-book"])
@pytest.mark.parametrize("method", GUARDED)
def test_each_token_opens_only_what_it_should(secured, role, method, book):
    allowed, request_for = EXPECTED[method]
    if book == "a-book" and request_for is not empty:
        allowed = allowed | {f"a-{name}" for name in allowed}
    request = request_for(book)
    if method == PAGE_DATA:
        request["authorization"] = f"Bearer {secured.token('read')}".encode()
    for name in TOKENS:
        code, message = outcome(channel_for(secured, method), method, request, secured.token(name))
        if not is_served(role, method):
            assert code == "UNIMPLEMENTED"
        elif name in allowed:
            assert code not in REFUSALS, (name, message)
        else:
            # A worker knows only the coordinators' token.
            expected = "UNAUTHENTICATED" if at_worker(method) else "PERMISSION_DENIED"
            assert code == expected, (name, message)


@pytest.mark.parametrize("restore", ["RESTORE_NONE", "RESTORE_PART"])
def test_a_fill_of_several_messages_takes_the_same_rights(secured, restore):
    """A follower routes it, and asks the lead under its own token."""
    for book in f"a-{restore}", f"b-{restore}":
        created = booking(book) | {"restore": restore != "RESTORE_NONE"}
        call(secured.channel, "CreateBook", created, secured.token("admin"))
        allowed = FILL if restore == "RESTORE_NONE" else ADMIN
        allowed = allowed | {f"a-{name}" for name in allowed if book.startswith("a-")}
        for name in TOKENS:
            requests = {"task": named(book) | {"restore": restore}}, {"commit": True}
            answers = start(secured.channel, "Fill", requests, secured.token(name))
            with contextlib.suppress(grpc.RpcError):
                list(answers)
            assert answers.code().name == ("OK" if name in allowed else "PERMISSION_DENIED"), name


def test_a_refused_call_changes_nothing(secured):
    channel, admin = secured.channel, secured.token("admin")
    (before,) = call(channel, "CreateBook", booking("kept"), admin)
    call(channel, "Fill", {"task": named("kept"), "commit": True}, admin)
    for method in "Fill", "ResetBook", "DeleteBook":
        request = EXPECTED[f"{FLEET}/{method}"][1]("kept")
        code, message = outcome(channel, method, request, secured.token("a-admin"))
        assert code == "PERMISSION_DENIED"
        assert message.startswith("the token 'a-admin' lacks")
        assert message.endswith("book 'kept'")
    (after,) = (book for book in call(channel, "ListBooks", {}, admin) if book.ref.name == "kept")
    assert (after.ref, after.tasks) == (before.ref, 1)


def test_the_id_of_another_book_opens_nothing(secured):
    channel, admin = secured.channel, secured.token("admin")
    (other,) = call(channel, "CreateBook", booking("other"), admin)
    call(channel, "CreateBook", booking("a-own"), admin)
    for name, expected in ("", "PERMISSION_DENIED"), ("a-own", "FAILED_PRECONDITION"):
        request = {"book": {"name": name, "id": other.ref.id}}
        assert outcome(channel, "Read", request, secured.token("a-read"))[0] == expected


@pytest.mark.parametrize("method", ["Read", "PoissonNll"])
def test_an_operand_takes_the_right_to_read_its_book(secured, method):
    for name in f"a-{method}", f"b-{method}":
        call(secured.channel, "CreateBook", booking(name), secured.token("admin"))
    request = named(f"a-{method}") | {"other_books": [{"name": f"b-{method}"}]}
    code, message = outcome(secured.channel, method, request, secured.token("a-read"))
    assert code == "PERMISSION_DENIED"
    assert message.endswith(f"book 'b-{method}'")


def test_a_listing_shows_only_what_the_token_may_read(secured):
    for name in "a-listed", "b-listed":
        call(secured.channel, "CreateBook", booking(name), secured.token("fill"))

    def listed(token):
        return {book.ref.name for book in call(secured.channel, "ListBooks", {}, token)}

    everything = listed(secured.token("read"))
    assert {"a-listed", "b-listed"} <= everything
    assert listed(secured.token("a-read")) == {name for name in everything if name[:2] == "a-"}


def test_a_restore_takes_admin(secured):
    request = booking("a-restored") | {"restore": True}
    for name, expected in ("fill", "PERMISSION_DENIED"), ("a-admin", "OK"):
        assert outcome(secured.channel, "CreateBook", request, secured.token(name))[0] == expected
    last = {"task": named("a-restored") | {"restore": "RESTORE_LAST"}, "commit": True}
    for name, expected in ("fill", "PERMISSION_DENIED"), ("a-admin", "OK"):
        assert outcome(secured.channel, "Fill", last, secured.token(name))[0] == expected


def test_a_stranger_is_refused_before_a_request_is_read(secured, silence):
    for method in "GetBook", "Fill":
        assert start(secured.channel, method, silence()).code() == grpc.StatusCode.UNAUTHENTICATED


def test_health_needs_no_token(secured):
    for channel in secured.channel, secured.worker_channel:
        (answer,) = call(channel, "grpc.health.v1.Health/Check")
        assert answer.status == answer.SERVING


def test_reflection_takes_any_token(secured):
    def list_services(token):
        metadata = [("authorization", f"Bearer {token}")]
        return secured.channel.stream_stream(REFLECTION)(iter([b"\x3a\x00"]), metadata=metadata)

    (answer,) = list_services(secured.token("a-read"))
    assert FLEET.encode() in answer
    assert list_services("bft_wrong").code() == grpc.StatusCode.UNAUTHENTICATED


def test_no_call_gets_in_without_tls(secured):
    with secured.coordinator.channel() as plain:
        assert outcome(plain, "GetStatus", token=secured.token("admin"))[0] == "UNAVAILABLE"


def test_the_scheme_may_have_any_case_but_must_be_there(secured):
    for scheme, expected in ("bearer ", "OK"), ("", "UNAUTHENTICATED"):
        metadata = [("authorization", scheme + secured.token("read"))]
        assert outcome(secured.channel, "GetStatus", metadata=metadata)[0] == expected


def test_tokens_come_and_go_while_the_fleet_runs(secured):
    def status_with(name):
        return outcome(secured.channel, "GetStatus", token=secured.token(name))[0]

    grants = secured.keys / "coordinator" / "grants"
    before = grants.read_text()
    grants.write_text(before.rstrip())
    prefixes = "--prefix", "one ", "--prefix", "zwei-ü"
    secured.programs.cli("token", secured.keys, "guest", "--right", "fill", *prefixes)
    for book, expected in ("one x", "OK"), ("zwei-ü", "OK"), ("one", "PERMISSION_DENIED"):
        code, _ = outcome(secured.channel, "CreateBook", booking(book), secured.token("guest"))
        assert code == expected

    grants.write_text(before + secured.token("guest"))
    eventually(lambda: status_with("admin") == "OK" and "grants stay" in secured.coordinator.log())
    grants.write_text("\ufeff" + before.replace("\n", "\r\n\r\n"))
    eventually(lambda: status_with("guest") == "UNAUTHENTICATED")
    assert status_with("admin") == status_with("a-admin") == "OK"
