/*
 * The path of an HTTP request, as rules see it. Servers disagree on what a path means, so it is
 * read in two ways, and a request must pass under both.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum {
    URL_PATTERN_BYTES_MAX = 1024
};

/*
 * In `strict` and `loose` each byte has one spelling: itself if it is harmless in a shell's single
 * quotes and no wildcard, else %XX.
 */
struct url_path {
    struct buffer sent;   /* to send on: as it was written, but with "." and ".." resolved */
    struct buffer strict; /* `sent`, split only at its real slashes */
    /* What a lax server makes of `sent`: decoded until nothing changes, split at backslashes too,
     * without ";parameters" and doubled slashes. */
    struct buffer loose;
};

#define auto_url_path __attribute__((cleanup(url_path_free)))

/*
 * `text` starts with a slash and holds no query. Refuses bad escapes, NUL in any spelling, bytes
 * that would break a request line, a "." or ".." that only a lax server would see, and a slash
 * hidden in a ";parameter". In a pattern, * and ** stay wildcards. After a failure `path` is empty.
 */
int url_path_parse(struct url_path *path, const char *text, size_t length, bool is_pattern,
                   struct error *error);

/* Compares one reading of a pattern with the same reading of a path. */
bool url_path_matches(const char *pattern, const char *path, bool ignore_case);

/* The same, but ignoring case and whether the path ends with a slash. */
bool url_path_resembles(const char *pattern, const char *path);

/* Does it start with two slashes, so that a server may take its first segment for a host? */
bool url_path_may_name_host(const struct url_path *path);

/* Appends a third reading: `strict`, but without ";parameters" and doubled slashes. */
void url_path_merge(struct buffer *out, const struct url_path *path);

/* The byte that a %XX at the start of `text` stands for, or -1. */
int url_escape_value(const char *text, size_t length);

void url_path_free(struct url_path *path);
