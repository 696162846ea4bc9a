/* Whole files. */
#pragma once
#include <dirent.h>
#include <limits.h>

#include "base/report.h"

struct path_string {
	char text[PATH_MAX];
};

struct path_string path_join(const char *folder, const char *name);

DEFINE_CLEANUP(FILE, fclose)
DEFINE_CLEANUP(DIR, closedir)

/* The caller frees `*text`, which has a NUL after its `*size` bytes. */
int file_read(const char *path, size_t limit, char **text, size_t *size, struct report *report);
/* The same for a regular file alone, since a pipe or a device could keep the caller waiting. */
int file_read_regular(const char *path, size_t limit, char **text, size_t *size,
		      struct report *report);
int stream_read(FILE *file, const char *path, size_t limit, char **text, size_t *size,
		struct report *report);

/* Leaves the old content or the new, also after a power cut, for the owner's eyes only. */
int file_replace(const char *path, const char *text, struct report *report);

static inline bool file_is_absent(const char *path)
{
	return access(path, F_OK) && errno == ENOENT;
}

/* Like mkdir -p. */
int directory_make(const char *path, mode_t mode, struct report *report);

/* A descriptor that holds the directory against other daemons; -EWOULDBLOCK if one has it. */
int directory_lock(const char *path, struct report *report);
