/*
 * Matches a path against a pattern by following every way through the pattern at once. Nothing
 * backtracks, so the cost is at most the product of the two lengths.
 */
#include "policy/url_path.h"

#include <stdint.h>
#include <string.h>

/* A symbol is a byte, however it was spelt, or one of these. */
enum {
    SLASH = 256,
    STAR,
    TWO_STARS,
    END,
};

struct matcher {
    uint16_t symbols[URL_PATTERN_BYTES_MAX + 1];
    bool reached[URL_PATTERN_BYTES_MAX + 1]; /* the symbols before this one match the path so far */
    size_t end;                              /* the index of END */
    bool ignore_case;
};

static uint16_t take_byte(const char **text, bool ignore_case)
{
    int escaped = url_escape_value(*text, strnlen(*text, 3));
    int c = escaped < 0 ? (unsigned char)**text : escaped;
    *text += escaped < 0 ? 1 : 3;
    if (escaped < 0 && c == '/')
        return SLASH;
    return (uint16_t)(ignore_case && c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static uint16_t take_symbol(const char **pattern, bool ignore_case)
{
    size_t stars = strspn(*pattern, "*");
    *pattern += stars;
    return stars == 0 ? take_byte(pattern, ignore_case) : stars == 1 ? STAR : TWO_STARS;
}

/* A wildcard can match nothing. Two stars that are a whole segment take their slash with them. */
static void skip_wildcards(struct matcher *matcher)
{
    for (size_t i = 0; i < matcher->end; i++) {
        const uint16_t *at = &matcher->symbols[i];
        if (!matcher->reached[i])
            continue;
        if (at[0] == STAR || at[0] == TWO_STARS)
            matcher->reached[i + 1] = true;
        else if (at[0] == SLASH && at[1] == TWO_STARS && (at[2] == SLASH || at[2] == END))
            matcher->reached[i + 2] = true;
    }
}

/* Returns false once no longer path can match. */
static bool step(struct matcher *matcher, uint16_t symbol)
{
    bool any = false;
    for (size_t i = matcher->end + 1; i-- > 0;) {
        uint16_t wanted = matcher->symbols[i];
        bool stays = wanted == TWO_STARS || (wanted == STAR && symbol != SLASH);
        bool arrives = i > 0 && matcher->reached[i - 1] && matcher->symbols[i - 1] == symbol;
        matcher->reached[i] = arrives || (matcher->reached[i] && stays);
        any |= matcher->reached[i];
    }
    skip_wildcards(matcher);
    return any;
}

/* Does the pattern match the path up to `end`? */
static bool run(struct matcher *matcher, const char *pattern, const char *path, const char *end)
{
    while (*pattern && matcher->end < URL_PATTERN_BYTES_MAX)
        matcher->symbols[matcher->end++] = take_symbol(&pattern, matcher->ignore_case);
    matcher->symbols[matcher->end] = END;
    matcher->reached[0] = !*pattern;
    skip_wildcards(matcher);
    while (path < end)
        if (!step(matcher, take_byte(&path, matcher->ignore_case)))
            return false;
    return matcher->reached[matcher->end];
}

bool url_path_matches(const char *pattern, const char *path, bool ignore_case)
{
    struct matcher matcher = {.ignore_case = ignore_case};
    return run(&matcher, pattern, path, path + strlen(path));
}

bool url_path_resembles(const char *pattern, const char *path)
{
    struct matcher matcher = {.ignore_case = true};
    const char *end = path + strlen(path);
    if (end > path && end[-1] == '/')
        end--;
    return run(&matcher, pattern, path, end) ||
           (step(&matcher, SLASH) && matcher.reached[matcher.end]);
}
