/* The ports that the host's own connections never take. */
#pragma once
#include <stdint.h>

/* The longer unprivileged run beside ip_local_port_range. No change if that is unreadable. */
void ports_spare(uint16_t *first, uint16_t *count);
