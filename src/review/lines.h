/* Finds which lines differ between two texts, by Myers' algorithm in linear space. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct lines {
    const char **starts; /* one more than `count`: the last is the text's end */
    bool *changed;
    size_t count;
};

/* Splits a text, which must outlive the lines. Returns 0 or -ENOMEM. */
int lines_split(struct lines *lines, const char *text, size_t size);

/*
 * Marks lines as changed until the rest of both sides is the same. The work is bounded: texts that
 * differ in thousands of places get a longer difference than they need. Returns 0 or -ENOMEM.
 */
int lines_compare(struct lines *old, struct lines *new);

static inline size_t line_size(const struct lines *lines, size_t index)
{
    return (size_t)(lines->starts[index + 1] - lines->starts[index]);
}

void lines_free(struct lines *lines);
