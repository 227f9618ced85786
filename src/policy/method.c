#include "policy/method.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "base/list.h"

/* HTTP's own, then those of WebDAV and of caches. A closed list, so that a typo is an error. */
static const char *const known[] = {
    "GET",     "HEAD",   "POST",     "PUT",        "PATCH",      "DELETE",   "OPTIONS", "TRACE",
    "CONNECT", "QUERY",  "PROPFIND", "PROPPATCH",  "MKCOL",      "COPY",     "MOVE",    "LOCK",
    "UNLOCK",  "SEARCH", "REPORT",   "MKCALENDAR", "MKACTIVITY", "CHECKOUT", "MERGE",   "ACL",
    "BIND",    "REBIND", "UNBIND",   "LINK",       "UNLINK",     "PURGE",    NULL,
};

static_assert(COUNT_OF(known) <= 64, "each method needs a bit");

static bool is_word(const char *method, const char *word, size_t length, bool ignore_case)
{
    return strlen(method) == length &&
           (ignore_case ? strncasecmp : strncmp)(method, word, length) == 0;
}

/* 0 if it is no method. */
static uint64_t method_bit(const char *word, size_t length)
{
    for (unsigned i = 0; known[i]; i++)
        if (is_word(known[i], word, length, true))
            return UINT64_C(1) << i;
    return 0;
}

int methods_parse(struct buffer *out, const char *text, size_t length, struct error *error)
{
    uint64_t chosen = 0;
    for (size_t start = 0, end; start < length; start = end + 1) {
        for (end = start; end < length && text[end] != ',' && text[end] != ' ';)
            end++;
        uint64_t bit = method_bit(text + start, end - start);
        if (!bit && end > start)
            return refuse(error,
                          "'%.*s' is no HTTP method; a rule is [METHODS ]HOST[:PORT][/PATH], "
                          "with one host",
                          end - start < 64 ? (int)(end - start) : 64, text + start);
        chosen |= bit;
    }
    if (!chosen)
        return refuse(error, "only methods, such as GET,HEAD, may come before a rule's host");
    for (unsigned i = 0; known[i]; i++)
        if (chosen >> i & 1)
            buffer_printf(out, "%s%s", known[i], chosen >> i > 1 ? "," : "");
    return out->failed ? out_of_memory(error) : 0;
}

bool methods_include(const char *methods, const char *method, bool ignore_case)
{
    for (size_t length; *methods; methods += length + (methods[length] == ',')) {
        length = strcspn(methods, ",");
        if (is_word(method, methods, length, ignore_case))
            return true;
    }
    return false;
}

bool method_is_known(const char *method)
{
    return is_one_of(method, known);
}
