#!/usr/bin/python3
"""Usage: echo.py NAME ADDRESS:PORT...  Answers what comes by TCP or UDP with NAME and the same."""
import contextlib
import resource
import selectors
import socket
import sys

NAME = sys.argv[1].encode() + b" "
selector = selectors.DefaultSelector()


def on_datagram(datagrams):
    data, client = datagrams.recvfrom(2048)
    datagrams.sendto(NAME + data, client)


def on_data(connection):
    with contextlib.suppress(ConnectionError):
        if data := connection.recv(2048):
            return connection.sendall(NAME + data)
    selector.unregister(connection)
    connection.close()


def on_connection(listener):
    selector.register(listener.accept()[0], selectors.EVENT_READ, on_data)


resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
for host, port in (endpoint.split(":") for endpoint in sys.argv[2:]):
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind((host, int(port)))
    selector.register(datagrams, selectors.EVENT_READ, on_datagram)
    selector.register(socket.create_server((host, int(port)), backlog=1024), selectors.EVENT_READ,
                      on_connection)
print("listening", flush=True)
while True:
    for key, _ in selector.select():
        key.data(key.fileobj)
