/* What is attached to an interface's XDP hook: alone, or under libxdp's dispatcher. */
#pragma once
#include <xdp/libxdp.h>

#include "dataplane/internal.h"

DEFINE_CLEANUP(struct xdp_multiprog, xdp_multiprog__close)

/* NULL if the interface has no program. */
struct xdp_multiprog *programs_on(uint32_t ifindex);

struct xdp_program *next_program(struct xdp_multiprog *programs, struct xdp_program *last);

#define for_each_program(program, programs) \
	for (struct xdp_program *program = NULL; (program = next_program(programs, program));)

/* The id of the map of this name that a shardlb program uses; 0 for any other program. */
uint32_t program_map(const struct xdp_program *program, const char *name);

/* As a dataplane's `owner`. */
static inline uint32_t program_owner(const struct xdp_program *program)
{
	return program_map(program, SEGMENTS_MAP_NAME);
}

/*
 * libxdp 1.3 loses a descriptor for each program that it looks at, which also keeps that program's
 * maps alive. Nothing else holds one for long, so all are closed at the end of this scope.
 */
#define USES_LIBXDP __attribute__((cleanup(close_programs))) char libxdp_scope UNUSED = 0
void close_programs(const char *scope);
