# Named tenants in classes, three zones, a dedicated cell, budgets and HTTP checks.
interfaces: [eth0]
key: 5f1c0a6e9b3d47a28c60e1f4d79b2a35 # make your own with `shardlb keygen`

tenants:
  - {name: north, prefixes: [198.51.100.0/24, "2001:db8:17::/48"], class: gold}
  - {name: south, prefixes: [203.0.113.0/25]}
  - {name: leviathan, prefixes: [203.0.113.128/25], class: whale}

services:
  - name: api
    listen: ["tcp://192.0.2.1:80", "tcp://[2001:db8:ffff::1]:80"]
    forward: ipip
    shard: {size: 3, spill: 1}
    budget: {connections_per_second: 1000, bits_per_second: 1G}
    classes:
      gold: {shard: {size: 6}, budget: {connections_per_second: 5000}}
      whale: {cell: big, budget: {connections_per_second: unlimited}}
    cells:
      big: {dedicated: true}
    check: {type: http, path: /healthz}
    slow_start: 30s
    backends:
      - {name: a1, address: 10.0.1.1, zone: a}
      - {name: a2, address: 10.0.1.2, zone: a}
      - {name: a3, address: 10.0.1.3, zone: a}
      - {name: b1, address: 10.0.2.1, zone: b}
      - {name: b2, address: 10.0.2.2, zone: b}
      - {name: b3, address: 10.0.2.3, zone: b}
      - {name: c1, address: 10.0.3.1, zone: c}
      - {name: c2, address: 10.0.3.2, zone: c}
      - {name: c3, address: 10.0.3.3, zone: c}
      - {name: big1, address: 10.0.4.1, cell: big}
      - {name: big2, address: 10.0.4.2, cell: big}
