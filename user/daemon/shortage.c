/* Notices when jansson runs out of memory, which it does not always tell. */
#include <setjmp.h>

#include "daemon/daemon.h"

static _Thread_local bool fell_short;
static _Thread_local jmp_buf *escape;

static void *json_allocate(size_t size)
{
	void *memory = malloc(size);

	fell_short |= !memory;
	if (!memory && escape)
		longjmp(*escape, 1);
	return memory;
}

void daemon_begin_change(void)
{
	json_set_alloc_funcs(json_allocate, free);
	fell_short = false;
}

bool daemon_fell_short(void)
{
	return fell_short;
}

int daemon_check_memory(struct report *report)
{
	return fell_short ? out_of_memory(report) : 0;
}

/* The parser aborts if a token's buffer cannot grow. Leaving it loses only what it has built. */
json_t *daemon_parse(const char *text, size_t length, json_error_t *problem)
{
	json_t *volatile value = NULL;
	jmp_buf here;

	daemon_begin_change();
	escape = &here;
	if (!setjmp(here))
		value = json_loadb(text, length, 0, problem);
	escape = NULL;
	return value;
}
