/* The list of a kept set's changes, as it is stored. docs/architecture.md describes the format. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "workspace/changes.h"

#define MANIFEST_FILE "manifest.jsonl"
#define DATA_FILE "data"

enum {
    MANIFEST_VERSION = 1,
    MANIFEST_ROOTS_MAX = 8
};

struct extent {
    off_t start;
    off_t length;
    off_t stored_at;
};

struct kept_change {
    size_t root;
    char *path; /* relative, without "." or ".." */
    mode_t old_mode;
    mode_t new_mode;
    bool implied;
    bool raced;
    bool agreed;
    struct stamp base;
    char *target; /* of a link */
    off_t size;   /* the rest is of a file */
    struct timespec modified;
    int64_t inode; /* the same for the names of one file, or 0 */
    struct extent *extents;
    size_t extent_count;
    const char *line; /* as it was read, in the manifest's text */
};

struct kept_root {
    char *path;
    struct strings hidden; /* sorted */
};

struct manifest {
    struct buffer text;
    json_t *header;
    const char *id; /* in `header` */
    char *project;
    int64_t started_ns;
    int64_t ended_ns;
    size_t listed_count; /* the changes that are not implied */
    struct kept_root roots[MANIFEST_ROOTS_MAX];
    size_t root_count;
    struct strings guarded;
    struct kept_change *changes; /* by root, and then by path */
    size_t count;
};

/* Parses `manifest->text` in place: all of it, or only the first line. Call manifest_free after. */
int manifest_parse(struct manifest *manifest, bool only_header, struct error *error);

/* Reads and parses the manifest in a set's folder. */
int manifest_read(struct manifest *manifest, int folder, bool only_header, struct error *error);

/* Replaces the stored manifest by one that has only the changes for which `stays` is true. */
int manifest_rewrite(const struct manifest *manifest, int folder, const bool *stays);

/* The index of the change to this path, or -1. */
ssize_t manifest_find(const struct manifest *manifest, size_t root, const char *path);

/* JSON holds only UTF-8, so other bytes, and the percent sign, are written as %XX. */
json_t *manifest_encode_path(const char *path);
json_t *manifest_encode_paths(const struct strings *paths);

/* The way back; a list comes sorted. They return NULL and false for what is not of that form. */
char *manifest_decode_path(const json_t *value);
bool manifest_decode_paths(const json_t *list, struct strings *paths);

void manifest_free(struct manifest *manifest);
