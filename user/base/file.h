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
int stream_read(FILE *file, const char *path, size_t limit, char **text, size_t *size,
		struct report *report);

/* Leaves the old content or the new, also after a power cut, for the owner's eyes only. */
int file_replace(const char *path, const char *text, struct report *report);

/* Like mkdir -p. */
int directory_make(const char *path, mode_t mode, struct report *report);

/* A descriptor that holds the directory against other daemons; -EWOULDBLOCK if one has it. */
int directory_lock(const char *path, struct report *report);
