/* The release. The Makefile reads it here, and debian/changelog has an entry for it. */
#pragma once

#define VERSION "0.2.0"
