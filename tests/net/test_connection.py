"""Our transport on real sockets, with httpx's own as the reference."""

import asyncio
import socket
import ssl
import struct
import threading
import time
from functools import cache

import httpx2
import pytest
import trustme

from evalgate.net import connection
from evalgate.net.connection import Connection
from tests.fakes.raw_server import RawServer

SIZED = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\nA: b\r\n\r\n"
UNSIZED = b"HTTP/1.1 200 OK\r\n\r\nok"
HINTED = b"HTTP/1.1 100 Go on\r\n\r\n" + SIZED
TIMED_OUT = b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"


@cache
def contexts():
    authority = trustme.CA()
    server, client = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert("127.0.0.1").configure_cert(server)
    authority.configure_trust(client)
    return server, client


@pytest.fixture(params=["http", "https"])
def listen(request, closing):
    tls = contexts()[0] if request.param == "https" else None
    return lambda talk: closing(RawServer(talk, tls=tls))


def with_client(work, transport=None):
    async def run():
        async with (
            asyncio.timeout(20),
            httpx2.AsyncClient(transport=transport or Connection(contexts()[1]), timeout=None) as client,
        ):
            return await work(client)

    return asyncio.run(run())


def answer_each(peer):
    while peer.recv(9999):
        peer.sendall(SIZED)


@pytest.mark.parametrize("reply", [SIZED, CHUNKED, UNSIZED, HINTED], ids=["sized", "chunked", "unsized", "hinted"])
def test_a_reply_that_is_cut_at_any_byte_is_read_as_httpx_reads_it(listen, reply):
    def cut_where_asked(peer):
        length = int(peer.recv(9999).split()[1][1:])
        peer.sendall(reply[:length])

    server = listen(cut_where_asked)

    def outcome(length, transport):
        try:
            response = with_client(lambda client: client.get(f"{server.url}/{length}"), transport)
        except httpx2.TransportError as error:
            return type(error)
        return response.status_code, response.headers.raw, response.content

    lengths = range(len(reply) + 1)
    ours = [outcome(length, Connection(contexts()[1])) for length in lengths]
    assert ours == [outcome(length, httpx2.AsyncHTTPTransport(verify=contexts()[1])) for length in lengths]
    assert ours[-1][2] == b"ok"


def test_a_reset_is_not_the_end_of_a_reply_that_has_no_length(listen):
    has_head = threading.Event()

    def reset_after_a_part(peer):
        peer.recv(9999)
        peer.sendall(UNSIZED)
        has_head.wait(10)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    async def read(client):
        async with client.stream("GET", listen(reset_after_a_part).url) as response:
            has_head.set()
            await response.aread()

    with pytest.raises(httpx2.ReadError):
        with_client(read)


def test_one_connection_serves_many_requests(listen):
    server = listen(answer_each)

    async def ask_often(client):
        return [(await client.get(server.url)).text for _ in range(5)]

    assert with_client(ask_often) == ["ok"] * 5
    assert server.connections == 1


def test_a_request_goes_to_its_own_server(listen):
    first, second = listen(answer_each), listen(answer_each)

    async def ask_both(client):
        await client.get(first.url)
        await client.get(second.url)

    with_client(ask_both)
    assert (first.connections, second.connections) == (1, 1)


def test_a_connection_that_has_been_idle_for_long_is_left(listen, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_S", 0.01)
    server = listen(answer_each)

    async def ask_twice(client):
        await client.get(server.url)
        await asyncio.sleep(0.02)
        await client.get(server.url)

    with_client(ask_twice)
    assert server.connections == 2


@pytest.mark.parametrize("loop_is_blocked", [False, True])
@pytest.mark.parametrize("stray", [TIMED_OUT, b"\r\n", b""], ids=["408", "line break", "close"])
def test_what_comes_between_two_requests_is_no_reply(listen, stray, loop_is_blocked):
    is_idle, has_come = threading.Event(), threading.Event()

    def answer_and_go_on(peer):
        peer.recv(9999)
        peer.sendall(SIZED)
        is_idle.wait(10)
        if stray:
            peer.sendall(stray)
        else:
            peer.close()
        has_come.set()
        peer.recv(9999)

    server = listen(answer_and_go_on)

    async def ask_twice(client):
        await client.get(server.url)
        is_idle.set()
        has_come.wait(10)
        time.sleep(0.01)
        if not loop_is_blocked:
            await asyncio.sleep(0.01)
        return await client.get(server.url)

    assert with_client(ask_twice).status_code == 200
    assert server.connections == 2


@pytest.mark.parametrize("sent", [b"", SIZED[:-1]], ids=["in the head", "in the body"])
def test_a_time_limit_closes_the_connection(listen, sent):
    has_left = threading.Event()

    def stall(peer):
        peer.recv(9999)
        peer.sendall(sent)
        try:
            peer.recv(9999)
        finally:
            has_left.set()

    async def give_up(client):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.get(listen(stall).url), 0.2)
        return await asyncio.to_thread(has_left.wait, 10)

    assert with_client(give_up)


def test_a_reply_that_nobody_reads_is_held_back_and_arrives_whole(listen):
    size = 64 * 2**20  # more than the kernel's buffers hold
    is_all_sent = threading.Event()

    def flood(peer):
        peer.recv(9999)
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        for _ in range(size // 2**20):
            peer.sendall(bytes(2**20))
        is_all_sent.set()

    async def read_late(client):
        async with client.stream("GET", listen(flood).url) as response:
            assert not await asyncio.to_thread(is_all_sent.wait, 0.5)
            return sum([len(chunk) async for chunk in response.aiter_raw()])

    assert with_client(read_late) == size


def test_a_refusal_is_read_before_the_upload_has_ended(listen):
    is_read = threading.Event()

    def refuse(peer):
        peer.recv(9999)
        peer.sendall(b"HTTP/1.1 413 Too large\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        is_read.wait(30)

    response = with_client(lambda client: client.post(listen(refuse).url, content=bytes(16 * 2**20)))
    is_read.set()
    assert response.status_code == 413
