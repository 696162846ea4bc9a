# Backends with no set-up of their own. They see the balancer's address, and answer to it.
interfaces: [eth0]
services:
  - name: api
    listen: ["tcp://10.0.0.2:80"]
    forward: snat
    shard: {size: 2}
    backends:
      - {address: 10.0.1.1, port: 8080}
      - {address: 10.0.1.2, port: 8080}
      - {address: 10.0.1.3, port: 8080}
      - {address: 10.0.1.4, port: 8080}
      - {address: 10.0.1.5, port: 8080}
      - {address: 10.0.1.6, port: 8080}
      - {address: 10.0.1.7, port: 8080}
      - {address: 10.0.1.8, port: 8080}

  # These see the client's address, and must route their replies through the balancer:
  #   shardlb backend setup dns --from 10.0.0.2
  - name: dns
    listen: ["udp://192.0.2.53:53", "tcp://192.0.2.53:53"]
    forward: nat
    idle: {udp: 2s}
    shard: {size: 2}
    backends: [10.0.2.1, 10.0.2.2, 10.0.2.3, 10.0.2.4, 10.0.2.5, 10.0.2.6, 10.0.2.7, 10.0.2.8]
