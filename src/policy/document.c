#include "policy/document.h"

#include <ctype.h>
#include <string.h>

#include "policy/encoding.h"
#include "policy/policy.h"

static const char *skip_space(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* YAML can open with a brace too, but JSON never has a bare or single-quoted key after it. */
static bool looks_like_json(const char *text)
{
    text = skip_space(text);
    if (*text != '{')
        return false;
    char next = *skip_space(text + 1);
    return !isalpha((unsigned char)next) && next != '\'' && next != '#';
}

int document_parse(struct document *document, const char *bytes, size_t length, struct error *error)
{
    if (length > POLICY_MAX_BYTES)
        return refuse(error, "a policy may be at most %d KiB", POLICY_MAX_BYTES / 1024);
    auto_buffer struct buffer utf8 = {0};
    int status = encoding_to_utf8(&utf8, bytes, length, error);
    const char *text = buffer_text(&utf8);
    if (status < 0) {
        document->error_line = 1 + count_line_ends(text, utf8.length);
        return status;
    }
    return looks_like_json(text) ? document_read_json(document, text, error)
                                 : document_read_yaml(document, text, error);
}

static void node_free(struct node *node)
{
    for (size_t i = 0; i < node->count; i++)
        node_free(&node->children[i]);
    free(node->children);
    free(node->key);
    free(node->text);
}

void document_free(struct document *document)
{
    node_free(&document->root);
    *document = (struct document){0};
}

int node_open(struct node *node, enum node_kind kind, unsigned depth, struct error *error)
{
    if (depth >= POLICY_MAX_DEPTH)
        return refuse(error, "a policy may be nested at most %d deep", POLICY_MAX_DEPTH);
    node->kind = kind;
    return 0;
}

static int check_addition(const struct node *parent, const char *key, struct error *error)
{
    if (parent->count == POLICY_MAX_ENTRIES)
        return refuse(error, "'%.64s' has more than %d entries", parent->key ? parent->key : "...",
                      POLICY_MAX_ENTRIES);
    for (size_t i = 0; key && i < parent->count; i++)
        if (strcmp(parent->children[i].key, key) == 0)
            return refuse(error, "the key '%.64s' is repeated; it is also on line %zu", key,
                          parent->children[i].line);
    return 0;
}

struct node *node_add(struct node *parent, const char *key, size_t line, struct error *error)
{
    if (check_addition(parent, key, error) < 0)
        return NULL;
    auto_free char *copy = key ? strdup(key) : NULL;
    struct node *children =
        key && !copy ? NULL : array_grow(parent->children, parent->count, sizeof *children);
    if (!children) {
        out_of_memory(error);
        return NULL;
    }
    parent->children = children;
    children[parent->count] = (struct node){.line = line, .key = move_string(&copy)};
    return &children[parent->count++];
}

int node_set_text(struct node *node, const char *text, size_t length, struct error *error)
{
    node->text = strndup(text, length);
    if (!node->text)
        return out_of_memory(error);
    node->kind = NODE_SCALAR;
    return 0;
}

size_t count_line_ends(const char *text, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n');
    return count;
}
