#include "policy/write.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"

/* Fifteen digits give back exactly the decimal that a double was made from. */
#define JSON_STYLE (JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

static int append_chunk(const char *chunk, size_t length, void *out)
{
    buffer_append(out, chunk, length);
    return 0;
}

void write_json(struct buffer *out, const json_t *value)
{
    if (json_dump_callback(value, append_chunk, out, JSON_STYLE) < 0)
        out->failed = true;
    buffer_append_text(out, "\n");
}

/* Would every YAML reader, old or new, take this for the same string without quotes? */
static bool is_plain(const char *text)
{
    static const char *const keywords[] = {"y",   "n",    "yes",   "no",  "on",
                                           "off", "true", "false", "null"};
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (strcasecmp(text, keywords[i]) == 0)
            return false;
    for (const char *next = text; *next; next++)
        if (!isalnum((unsigned char)*next) && !strchr("/._-", *next))
            return false;
    return text[0] == '/' || isalpha((unsigned char)text[0]);
}

/* Controls, invisible marks and what YAML forbids. */
static bool needs_code(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c <= 0xa0) || c == 0x061c || (c >= 0x2000 && c <= 0x206f) ||
           c == 0xfeff || c == 0xfffe || c == 0xffff;
}

static void write_quoted(struct buffer *out, const char *text)
{
    buffer_append_text(out, "\"");
    for (size_t left = strlen(text), size; left > 0; text += size, left -= size) {
        uint32_t c;
        size = utf8_decode(text, left, &c);
        if (size == 0) {
            out->failed = true;
            return;
        }
        if (needs_code(c))
            buffer_printf(out, c <= 0xff ? "\\x%02" PRIx32 : "\\u%04" PRIx32, c);
        else
            buffer_printf(out, "%s%.*s", c == '"' || c == '\\' ? "\\" : "", (int)size, text);
    }
    buffer_append_text(out, "\"");
}

static void write_string(struct buffer *out, const char *text)
{
    if (is_plain(text))
        buffer_append_text(out, text);
    else
        write_quoted(out, text);
}

/* No policy has a key with a blank in it. */
#define REMARK "a remark"

json_t *yaml_remark(json_t *value, const char *comment, bool is_left_off)
{
    return json_pack("{s:s,s:o,s:b}", REMARK, comment, "value", value, "off", is_left_off);
}

/* Ends a line with a string, a number or an empty collection. JSON's last two are YAML too. */
static void write_leaf(struct buffer *out, const json_t *leaf)
{
    const char *comment = json_string_value(json_object_get(leaf, REMARK));
    const json_t *value = comment ? json_object_get(leaf, "value") : leaf;
    buffer_append_text(out, " ");
    if (json_is_string(value))
        write_string(out, json_string_value(value));
    else
        out->failed |= json_dump_callback(value, append_chunk, out, JSON_STYLE) < 0;
    if (comment) {
        buffer_append_text(out, "  # ");
        text_append_escaped(out, comment);
    }
    buffer_append_text(out, "\n");
}

static void write_items(struct buffer *out, const json_t *list, int indent)
{
    buffer_append_text(out, "\n");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        buffer_printf(out, "%*s%s-", indent, "",
                      json_is_true(json_object_get(item, "off")) ? "# " : "");
        write_leaf(out, item);
    }
}

static void write_members(struct buffer *out, json_t *mapping, int indent)
{
    for (void *member = json_object_iter(mapping); member;
         member = json_object_iter_next(mapping, member)) {
        json_t *value = json_object_iter_value(member);
        buffer_printf(out, "%*s", indent, "");
        write_string(out, json_object_iter_key(member));
        buffer_append_text(out, ":");
        if (json_object_size(value) > 0 && !json_object_get(value, REMARK)) {
            buffer_append_text(out, "\n");
            write_members(out, value, indent + 2);
        } else if (json_array_size(value) > 0) {
            write_items(out, value, indent + 2);
        } else {
            write_leaf(out, value);
        }
    }
}

void write_yaml(struct buffer *out, json_t *mapping)
{
    write_members(out, mapping, 0);
}
