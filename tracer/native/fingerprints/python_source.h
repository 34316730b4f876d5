// Splits Python source into statements (logical lines), without their comments and spacing.
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t scope;  // a hash of the names of the classes and functions around it, or 0
    uint64_t text;   // a hash of its scope and its characters
} gt_statement;

typedef struct {
    int statement;  // -1 if the line is blank or only a comment
    uint64_t part;  // a hash of which part of the statement it holds
} gt_line;

typedef struct {
    int statement_count, line_count;
    gt_statement *statements;
    gt_line *lines;  // from 0
} gt_python_source;

// `text` ends with a NUL. Null without memory.
gt_python_source *gt_python_source_of(const char *text);
