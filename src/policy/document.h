/*
 * A JSON or YAML file as one bounded tree that knows its lines. Scalars stay the text that was
 * typed: only the field that takes one knows whether 1.10 is a number.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

enum node_kind {
    NODE_NULL,
    NODE_SCALAR,
    NODE_LIST,
    NODE_MAPPING,
};

/* A node owns its strings and its children. */
struct node {
    enum node_kind kind;
    size_t line; /* of its key, if it has one */
    char *key;   /* in a mapping; unique there */
    char *text;  /* of a scalar */
    struct node *children;
    size_t count;
};

struct document {
    struct node root;
    size_t error_line; /* after a failure; 0 if no one line is at fault */
};

/* `document` starts as zero. Call document_free either way. */
int document_parse(struct document *document, const char *bytes, size_t length,
                   struct error *error);

void document_free(struct document *document);

/* The rest is for the two readers, which take valid UTF-8. */

int document_read_json(struct document *document, const char *text, struct error *error);
int document_read_yaml(struct document *document, const char *text, struct error *error);

/* Makes `node` a list or a mapping. `depth` counts those around it. */
int node_open(struct node *node, enum node_kind kind, unsigned depth, struct error *error);

/* Adds a null child and returns it, or NULL. `key` is NULL in a list. */
struct node *node_add(struct node *parent, const char *key, size_t line, struct error *error);

int node_set_text(struct node *node, const char *text, size_t length, struct error *error);

/* How many lines end in the first `length` bytes of the string `text`. */
size_t count_line_ends(const char *text, size_t length);
