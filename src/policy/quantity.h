/* Amounts as people type them ("1.5G", "500ms", "none"), held as whole numbers of a small step. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)
#define SECOND_MS UINT64_C(1000)
#define DAY_MS (86400 * SECOND_MS)
#define CORE_MILLICORES UINT64_C(1000)

/* The step that an amount is counted in. */
enum dimension {
    DIMENSION_COUNT,
    DIMENSION_MILLICORES,
    DIMENSION_BYTES,
    DIMENSION_MILLISECONDS,
};

struct quantity {
    enum dimension dimension;
    uint64_t bare_unit; /* steps in a number that has no unit */
    uint64_t least;
    uint64_t most; /* at most 2^50, so a double holds every value exactly */
};

/* Rounds to the nearest step. "none" gives UNLIMITED. */
int quantity_parse(const struct quantity *quantity, const char *text, uint64_t *value,
                   struct error *error);

/* For people: "2 GiB", "0.5", "none". Sizes may be rounded. */
struct phrase quantity_phrase(const struct quantity *quantity, uint64_t value);

/* Appends a regular expression for the text that quantity_parse can read, range aside. */
void quantity_append_pattern(struct buffer *out, const struct quantity *quantity);
