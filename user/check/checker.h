/* What all probes and agents share: an HTTP client, and the descriptors that they may use. */
#pragma once

struct checker;
struct event_base;

/* The checker, its probes and its agents may be used only on the loop's thread. */
struct checker *checker_new(struct event_base *base);
/* Its probes and agents must have been freed. */
void checker_free(struct checker *checker);
