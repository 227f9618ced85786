#include "policy/nearest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum {
    LONGEST_COMPARED = 32,
    SHORTEST_STEM = 3,
};

static int fold(char c)
{
    return c == '-' ? '_' : tolower((unsigned char)c);
}

static unsigned smaller(unsigned a, unsigned b)
{
    return a < b ? a : b;
}

/* The fewest insertions, removals, replacements and swaps of neighbours that turn `a` into `b`. */
static unsigned count_edits(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned edits[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = (unsigned)(i + j);
                continue;
            }
            unsigned best = edits[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1]));
            best = smaller(best, smaller(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smaller(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    }
    return edits[a_length][b_length];
}

unsigned name_distance(const char *typed, const char *valid)
{
    size_t typed_length = strnlen(typed, LONGEST_COMPARED);
    size_t valid_length = strnlen(valid, LONGEST_COMPARED);
    unsigned edits = count_edits(typed, typed_length, valid, valid_length);

    /* A name cut short or drawn out, as "mem" for "memory", is one slip however long the rest. */
    size_t stem = typed_length < valid_length ? typed_length : valid_length;
    bool same_stem = stem >= SHORTEST_STEM && strncasecmp(typed, valid, stem) == 0;
    return 2 * (same_stem ? smaller(edits, 1) : edits);
}

void nearest_offer(struct nearest *nearest, const char *answer, unsigned distance)
{
    if (!nearest->answer || distance < nearest->distance)
        *nearest = (struct nearest){answer, distance};
}
