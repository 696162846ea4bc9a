#!/usr/bin/python3
"""A backend's application: HTTP and UDP on port 80 of every address, in one process.

Usage: server.py NAME LOG

Each request adds "NAME PROTOCOL CLIENT PATH" to LOG and is answered with NAME. A datagram holds
just a path. /poison crashes the process. /upload reads to the end of the stream and adds its
SHA-256 to the answer.
"""
import contextlib
import hashlib
import os
import socket
import sys
import threading

PORT = 80


class Server:
    def __init__(self, name: str, log: str) -> None:
        self.name = name
        # Appends are atomic, so all backends can share one log.
        self.log = os.open(log, os.O_WRONLY | os.O_APPEND)

    def receive(self, protocol: str, client: str, path: str) -> None:
        client = client.removeprefix("::ffff:")
        os.write(self.log, f"{self.name} {protocol} {client} {path}\n".encode())
        if path == "/poison":
            os._exit(1)

    def serve_http(self, connection: socket.socket, client: str) -> None:
        with connection, connection.makefile("rb") as stream:
            request = stream.readline().decode().split()
            if len(request) != 3:
                return
            while stream.readline().strip():
                pass
            self.receive("tcp", client, request[1])
            body = self.name
            if request[1] == "/upload":
                body += " " + hashlib.file_digest(stream, "sha256").hexdigest()
            connection.sendall(f"HTTP/1.0 200 OK\r\n\r\n{body}\n".encode())

    def serve_udp(self, datagrams: socket.socket) -> None:
        while True:
            path, destination, _, client = datagrams.recvmsg(2048, 256)
            self.receive("udp", client[0], path.decode())
            # The answer must come from the address that was asked, not the backend's own.
            # A test may have taken that address away meanwhile.
            with contextlib.suppress(OSError):
                datagrams.sendmsg([self.name.encode()], destination, 0, client)

    def run(self) -> None:
        datagrams = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
        datagrams.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        datagrams.bind(("::", PORT))
        threading.Thread(target=self.serve_udp, args=(datagrams,), daemon=True).start()

        listener = socket.create_server(
            ("::", PORT), family=socket.AF_INET6, dualstack_ipv6=True, backlog=1024
        )
        # Health checks send no data, so with this they never wake the process.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 5)
        print("listening", flush=True)
        while True:
            connection, client = listener.accept()
            threading.Thread(
                target=self.serve_http, args=(connection, client[0]), daemon=True
            ).start()


if __name__ == "__main__":
    Server(*sys.argv[1:]).run()
