/* The daemon's log: standard error, a line an event. The service manager adds the time. */
#pragma once
#include "base/report.h"

void log_line(const char *format, ...) PRINTF(1);
#define log_warning(format, ...) log_line("warning: " format, ##__VA_ARGS__)

/* Logs each problem as report_print() shows it. */
void log_report(const struct report *report, const char *prefix);

/* Starts the thread that writes the lines, so that a reader who stops holds up nobody else. */
void log_start(void);
/* Gives the lines so far a moment to get out. Without that thread, it writes them itself. */
void log_flush(void);
