// Only strings, brackets and comments decide where a statement ends. An f-string that nests its own
// kind of quotes reads as several strings, which at worst joins a statement to those after it.
#include "python_source.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "marks.h"

enum { MAX_NESTING = 100 };  // Python's own limit on indentation

typedef struct {
    const char *at;
    gt_python_source *source;
    uint64_t hash, hash_before_line;  // of the statement so far
    int depth;
    struct {
        size_t indent;
        uint64_t hash;
    } scopes[MAX_NESTING + 1];
} scanner;

static void end_line(scanner *s) {
    bool has_code = s->hash != s->hash_before_line;
    s->source->lines[s->source->line_count++] =
        (gt_line){has_code ? s->source->statement_count : -1, gt_mix(s->hash_before_line, s->hash)};
    s->hash_before_line = s->hash;
}

// FNV-1a.
static void hash(scanner *s, char c) { s->hash = (s->hash ^ (unsigned char)c) * 0x100000001b3; }

static void take(scanner *s) {
    char c = *s->at++;
    if (c != '\r') hash(s, c);
    if (c == '\n') end_line(s);
}

// Both kinds read alike, as formatters change one for the other.
static void take_quotes(scanner *s, size_t count) {
    for (; count && *s->at; count--, s->at++) hash(s, '"');
}

static void take_string(scanner *s) {
    const char *quotes = s->at;
    size_t count = quotes[1] == *quotes && quotes[2] == *quotes ? 3 : 1;
    take_quotes(s, count);
    while (*s->at && strncmp(s->at, quotes, count)) {
        if (*s->at == '\n' && count == 1) return;
        if (*s->at == '\\' && s->at[1]) take(s);
        if (*s->at == '\r' && s->at[1]) take(s);
        take(s);
    }
    take_quotes(s, count);
}

// Up to the newline that ends it.
static void take_statement(scanner *s) {
    bool is_continued = false;
    for (int brackets = 0; *s->at && (*s->at != '\n' || brackets || is_continued);) {
        char c = *s->at;
        if (c == '#') {
            s->at += strcspn(s->at, "\n");
        } else if (c == '"' || c == '\'') {
            take_string(s);
        } else if (strchr(" \t\f\r\n\\", c)) {
            if (c == '\n') end_line(s);
            if (c == '\n' || c == '\\') is_continued = c == '\\';
            s->at++;
        } else {
            brackets += strchr("([{", c) ? 1 : strchr(")]}", c) && brackets ? -1 : 0;
            take(s);
        }
    }
}

// What follows a keyword and its spaces, or null if the text does not start with it.
static const char *after(const char *text, const char *keyword) {
    size_t length = strlen(keyword);
    size_t spaces = strncmp(text, keyword, length) ? 0 : strspn(text + length, " \t");
    return spaces ? text + length + spaces : NULL;
}

// The scope of the statement that starts here. The heading of a function or class is inside it.
static uint64_t enter_scope(scanner *s, size_t indent) {
    while (s->depth && s->scopes[s->depth].indent >= indent) s->depth--;
    const char *start = after(s->at, "async") ?: s->at;
    const char *name = after(start, "def") ?: after(start, "class");
    if (name && s->depth < MAX_NESTING) {
        uint64_t outer = s->scopes[s->depth++].hash;
        s->scopes[s->depth].indent = indent;
        s->scopes[s->depth].hash = XXH3_64bits_withSeed(name, strcspn(name, " \t([:\\"), outer);
    }
    return s->scopes[s->depth].hash;
}

gt_python_source *gt_python_source_of(const char *text) {
    size_t lines = 1;
    for (const char *at = text; *at; at++) lines += *at == '\n';
    gt_python_source *source =
        calloc(1, sizeof *source + lines * (sizeof(gt_statement) + sizeof(gt_line)));
    if (!source) return NULL;
    source->statements = (gt_statement *)(source + 1);
    source->lines = (gt_line *)(source->statements + lines);
    const char byte_order_mark[] = "\xef\xbb\xbf";
    scanner s = {.at = strncmp(text, byte_order_mark, 3) ? text : text + 3, .source = source};
    do {
        size_t indent = strspn(s.at, " \t\f");
        s.at += indent;
        bool is_blank = strchr("#\r\n", *s.at);
        uint64_t scope = is_blank ? 0 : enter_scope(&s, indent);
        s.hash = s.hash_before_line = 1;
        take_statement(&s);
        end_line(&s);
        if (s.hash != 1)
            source->statements[source->statement_count++] =
                (gt_statement){scope, gt_mix(scope, s.hash)};
    } while (*s.at++);
    return source;
}
