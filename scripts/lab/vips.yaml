# Input for `backend setup`, for the lab's backends that start before their service is written.
interfaces: [eth0]
services:
  - name: vips
    listen:
      - tcp://192.0.2.1:80
      - tcp://192.0.2.2:80
      - tcp://[2001:db8:ffff::1]:80
      - tcp://[2001:db8:ffff::2]:80
    backends: [10.1.1.1]
