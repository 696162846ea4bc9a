#!/usr/bin/python3
"""Usage: hold.py ADDRESS COUNT  Keeps so many connections to echo.py busy, from 250 tenants.

Prints a line once all have been answered again. Fails if one breaks or changes its backend.
"""
import resource
import socket
import sys
import time

PORT, IP_FREEBIND, TENANTS, LONGEST_RUN = 7, 15, 250, 300


def connect(number):
    connection = socket.socket()
    connection.setsockopt(socket.IPPROTO_IP, IP_FREEBIND, 1)
    connection.settimeout(30)
    connection.bind((f"100.64.{number % TENANTS}.1", 50000 + number))
    connection.connect((sys.argv[1], PORT))
    return connection


def answers():
    for connection in connections:
        connection.sendall(b"ping")
    return [connection.recv(64) for connection in connections]


resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
deadline = time.monotonic() + LONGEST_RUN
connections = [connect(number) for number in range(int(sys.argv[2]))]
first = answers()
assert all(answer.endswith(b" ping") for answer in first)
while time.monotonic() < deadline:
    assert answers() == first
    print(len(first), "answered", flush=True)
    time.sleep(0.1)
