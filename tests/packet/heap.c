/*
 * Preloaded into the daemon: counts the bytes that it has asked for and not freed, in the file that
 * HEAP names. Unlike the resident size, that depends on neither the allocator nor the kernel.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Declared here, since the names of the parameters in libc's headers are reserved ones. */
char *getenv(const char *name);
void abort(void);
void *libc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void libc_free(void *memory) __asm__("__libc_free");

/* Lies just before the caller's memory. Its size is malloc()'s alignment. */
struct header {
	void *start;
	size_t size;
};

/* Libraries allocate before the constructor runs. */
static atomic_llong early, *held = &early;

__attribute__((constructor)) static void share_count(void)
{
	int fd = open(getenv("HEAP") ?: "", O_RDWR);

	held = mmap(NULL, sizeof(*held), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (held == MAP_FAILED)
		abort();
	*held = early;
	close(fd);
}

static struct header *header_of(void *memory)
{
	return (struct header *)memory - 1;
}

void *memalign(size_t alignment, size_t size)
{
	size_t lead = alignment > sizeof(struct header) ? alignment : sizeof(struct header);
	char *start = libc_memalign(lead, size > SIZE_MAX - lead ? SIZE_MAX : lead + size);

	if (!start)
		return NULL;
	*header_of(start + lead) = (struct header){start, size};
	*held += size;
	return start + lead;
}

size_t malloc_usable_size(void *memory)
{
	return memory ? header_of(memory)->size : 0;
}

void free(void *memory)
{
	if (!memory)
		return;
	*held -= header_of(memory)->size;
	libc_free(header_of(memory)->start);
}

void *malloc(size_t size)
{
	return memalign(1, size);
}

void *calloc(size_t count, size_t size)
{
	void *memory = memalign(1, size && count > SIZE_MAX / size ? SIZE_MAX : count * size);

	return memory ? memset(memory, 0, count * size) : NULL;
}

void *realloc(void *memory, size_t size)
{
	size_t had = malloc_usable_size(memory);
	void *moved = memalign(1, size);

	if (moved && memory) {
		memcpy(moved, memory, had < size ? had : size);
		free(memory);
	}
	return moved;
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return memalign(alignment, size);
}

int posix_memalign(void **memory, size_t alignment, size_t size)
{
	*memory = memalign(alignment, size);
	return *memory ? 0 : ENOMEM;
}
