/* Tables whose size follows the configuration are runs of pages in segments, which are arrays. */
#pragma once
#include "hash.h"

enum { PAGE_BYTES = 4096, MAX_EXTENTS = 12288, SEGMENT_IDS = 2 * MAX_EXTENTS };

struct extent {
	__u32 segment, first, pages;
};
