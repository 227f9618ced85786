#include "policy/url_path.h"

#include <ctype.h>
#include <string.h>

enum {
    DECODINGS_MAX = 4,
    /* In decoded text, a pattern's "*" as opposed to its "%2A". No path can hold this byte. */
    WILDCARD = '\0',
};

static int hex_value(char digit)
{
    return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

int url_escape_value(const char *text, size_t length)
{
    if (length < 3 || text[0] != '%' || !isxdigit((unsigned char)text[1]) ||
        !isxdigit((unsigned char)text[2]))
        return -1;
    return 16 * hex_value(text[1]) + hex_value(text[2]);
}

/* What passes here is safe in a request line. */
static int check_bytes(const char *text, size_t length, struct error *error)
{
    if (length == 0 || text[0] != '/')
        return refuse(error, "a path must start with a slash");
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)text[i];
        if (c <= ' ' || c == 0x7f || c == '?' || c == '#')
            return refuse(error, "the path has a byte that must be written as %%%02X", c);
        if (c == '%' && url_escape_value(text + i, length - i) <= 0)
            return refuse(error, "the path has %%00, or a %% without two hexadecimal digits");
    }
    return 0;
}

/* The length of the segment at `text`. */
static size_t segment_length(const char *text, const char *end)
{
    const char *slash = memchr(text, '/', (size_t)(end - text));
    return (size_t)((slash ? slash : end) - text);
}

/* 1 for ".", 2 for "..", else 0. By RFC 3986, %2E is a dot to every server. */
static unsigned count_dots(const char *segment, size_t length)
{
    unsigned dots = 0;
    for (size_t i = 0; i < length; i += segment[i] == '.' ? 1 : 3, dots++)
        if (segment[i] != '.' && url_escape_value(segment + i, length - i) != '.')
            return 0;
    return dots <= 2 ? dots : 0;
}

static void resolve_dots(struct buffer *out, const char *text, const char *end)
{
    for (size_t length; text < end; text += 1 + length) {
        length = segment_length(text + 1, end);
        unsigned dots = count_dots(text + 1, length);
        if (dots == 0)
            buffer_append(out, text, 1 + length);
        const char *last = dots == 2 ? memrchr(buffer_text(out), '/', out->length) : NULL;
        if (last)
            buffer_truncate(out, (size_t)(last - out->data));
        if (dots > 0 && text + 1 + length == end)
            buffer_append_text(out, "/");
    }
}

/* Undoes one layer of escapes in place. Returns 1 if there were any, else 0. */
static int decode(struct buffer *text, struct error *error)
{
    size_t kept = 0;
    for (size_t i = 0; i < text->length; kept++) {
        int value = url_escape_value(text->data + i, text->length - i);
        if (value == 0)
            return refuse(error, "the path has an escaped %%00");
        text->data[kept] = (char)(value < 0 ? text->data[i] : value);
        i += value < 0 ? 1 : 3;
    }
    bool changed = kept < text->length;
    buffer_truncate(text, kept);
    return changed;
}

static int decode_fully(struct buffer *text, struct error *error)
{
    for (int done = 1; done <= DECODINGS_MAX; done++) {
        int changed = decode(text, error);
        if (changed <= 0)
            return changed;
    }
    return refuse(error, "the path is escaped more than %d times over", DECODINGS_MAX);
}

static void append_spelt(struct buffer *out, const char *bytes, size_t length)
{
    static const char digits[] = "0123456789ABCDEF";
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)bytes[i];
        if (c == WILDCARD)
            buffer_append_text(out, "*");
        else if (c > ' ' && c < 0x7f && !strchr("#%'*/?\\", c))
            buffer_append(out, &c, 1);
        else
            buffer_append(out, (char[]){'%', digits[c >> 4], digits[c & 15]}, 3);
    }
}

/* Windows drops the blanks at the end of a name. */
static bool is_lax_dots(const char *name, size_t length)
{
    while (length > 0 && name[length - 1] != WILDCARD && (unsigned char)name[length - 1] <= ' ')
        length--;
    return (length == 1 || length == 2) && memcmp(name, "..", length) == 0;
}

/* Adds what a lax server makes of one fully decoded segment, which may be several. */
static int append_loose(struct buffer *loose, const char *text, size_t length, struct error *error)
{
    for (size_t start = 0, end; start <= length; start = end + 1) {
        for (end = start; end < length && text[end] != '/' && text[end] != '\\';)
            end++;
        const char *semicolon = memchr(text + start, ';', end - start);
        /* A server that drops parameters before it decodes would have yet another reading. */
        if (semicolon && end < length)
            return refuse(error, "the path hides a slash in a ;parameter");
        size_t name_length = semicolon ? (size_t)(semicolon - text) - start : end - start;
        if (is_lax_dots(text + start, name_length))
            return refuse(error, "the path hides a '.' or '..'");
        if (loose->length == 0 || loose->data[loose->length - 1] != '/')
            buffer_append_text(loose, "/");
        append_spelt(loose, text + start, name_length);
    }
    return 0;
}

static int read_segment(struct url_path *path, const char *text, size_t length, bool is_pattern,
                        struct error *error)
{
    auto_buffer struct buffer segment = {0};
    buffer_append(&segment, text, length);
    if (segment.failed)
        return out_of_memory(error);
    for (size_t i = 0; is_pattern && i < length; i++)
        if (segment.data[i] == '*')
            segment.data[i] = WILDCARD;

    int status = decode(&segment, error);
    buffer_append_text(&path->strict, "/");
    append_spelt(&path->strict, segment.data, segment.length);
    if (status > 0)
        status = decode_fully(&segment, error);
    return status < 0 ? status : append_loose(&path->loose, segment.data, segment.length, error);
}

static int read_path(struct url_path *path, const char *text, size_t length, bool is_pattern,
                     struct error *error)
{
    resolve_dots(&path->sent, text, text + length);
    const char *next = buffer_text(&path->sent);
    for (const char *end = next + path->sent.length; next < end; next += 1 + length) {
        length = segment_length(next + 1, end);
        int status = read_segment(path, next + 1, length, is_pattern, error);
        if (status < 0)
            return status;
    }
    if (path->sent.failed || path->strict.failed || path->loose.failed)
        return out_of_memory(error);
    if (is_pattern && path->strict.length > URL_PATTERN_BYTES_MAX)
        return refuse(error, "the path is longer than %d bytes", URL_PATTERN_BYTES_MAX);
    return 0;
}

int url_path_parse(struct url_path *path, const char *text, size_t length, bool is_pattern,
                   struct error *error)
{
    *path = (struct url_path){0};
    int status = check_bytes(text, length, error);
    if (status == 0)
        status = read_path(path, text, length, is_pattern, error);
    if (status < 0)
        url_path_free(path);
    return status;
}

bool url_path_may_name_host(const struct url_path *path)
{
    return path->sent.length > 1 && (path->sent.data[1] == '/' || path->sent.data[1] == '\\');
}

void url_path_merge(struct buffer *out, const struct url_path *path)
{
    for (const char *at = buffer_text(&path->strict); *at; at = strchrnul(at + 1, '/')) {
        size_t length = strcspn(at + 1, "/;");
        if (length > 0)
            buffer_append(out, at, 1 + length);
    }
    if (out->length == 0)
        buffer_append_text(out, "/");
}

void url_path_free(struct url_path *path)
{
    buffer_free(&path->sent);
    buffer_free(&path->strict);
    buffer_free(&path->loose);
}
