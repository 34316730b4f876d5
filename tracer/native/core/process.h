// Says which process this is, so that the recorder can number it the same way in every run.
#pragma once
#include <stddef.h>
#include <stdint.h>

// Reads the host and the rank, before the program can change its environment.
void gt_process_start(void);

// The host's name, fit to be part of a file's name.
const char *gt_process_host(void);

// -1 outside a parallel job.
int gt_process_rank(void);

// The time of day by which the process had started, or that of the process it was forked from.
int64_t gt_process_started_ns(void);

// Writes one line and returns its length: the host, the rank or -1, what turns the monotonic clock
// into the time of day, then the start time and id of this process and of each ancestor.
size_t gt_process_describe(char *text, size_t size);
