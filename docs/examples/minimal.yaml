# The smallest useful file. Each backend holds 192.0.2.1 and answers clients directly.
interfaces: [eth0]
services:
  - name: api
    listen: ["tcp://192.0.2.1:443"]
    shard: {size: 2}
    backends: [10.0.1.1, 10.0.1.2, 10.0.1.3, 10.0.1.4, 10.0.1.5, 10.0.1.6, 10.0.1.7, 10.0.1.8]
