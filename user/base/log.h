/* The daemon's log: standard error, a line an event. The service manager adds the time. */
#pragma once
#include <stdio.h>

#define log_line(format, ...) fprintf(stderr, format "\n", ##__VA_ARGS__)
#define log_warning(format, ...) log_line("warning: " format, ##__VA_ARGS__)
