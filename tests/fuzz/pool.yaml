# Many features in few slots, so that placing it is quick.
interfaces: [eth0]
key: 5f1c0a6e9b3d47a28c60e1f4d79b2a35
tenants:
  - {name: north, prefixes: [198.51.100.0/24, "2001:db8:17::/48"], class: gold}
  - {name: south, tags: ["vlan:17"]}
services:
  - name: api
    listen: ["tcp://192.0.2.1:80", "udp://[2001:db8:ffff::1]:80"]
    forward: ipip
    identify: {slots: 8, tag: {from: vlan, trusted: 10.0.0.0/8}}
    shard: {size: 2, spill: 1, max_overlap: 1}
    classes: {gold: {shard: {size: 3}}, whale: {cell: big}}
    cells: {big: {dedicated: true}}
    salts: {south: 2}
    limits: {100.64.0.0/24: {block: true}}
    backends:
      - &a {name: a1, address: 10.0.1.1, zone: a}
      - {<<: *a, name: a2, address: 10.0.1.2, weight: 2}
      - {<<: *a, name: a3, address: 10.0.1.3, backup: true}
      - {name: b1, address: 10.0.2.1, zone: b}
      - {name: b2, address: 10.0.2.2, zone: b, drain: true}
      - {seat: b3, zone: b, vacant: true}
      - {name: big1, address: 10.0.4.1, cell: big}
  - name: web
    listen: tcp://192.0.2.2:80
    forward: snat
    identify: {slots: 4}
    budget: {packets_per_second: 1k, burst: 2s}
    check: {type: http, path: /healthz, interval: 500ms}
    backends: [10.0.5.1, {address: 10.0.5.1, port: 8080}]
