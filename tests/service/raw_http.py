"""Requests as bytes on a socket, for what no client library would send."""

import json
import socket
from contextlib import closing, suppress
from http.client import HTTPResponse


def connection_to(server):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def answer_on(connection):
    with closing(HTTPResponse(connection)) as response:
        response.begin()
        return json.loads(response.read())


def code_of(connection):
    return answer_on(connection)["code"]


def has_ended(connection):
    with suppress(ConnectionResetError):
        return connection.recv(1) == b""
    return True
