/* The plain part of YAML, read event by event so that a limit stops the parser where it is met. */
#include <string.h>
#include <yaml.h>

#include "base/list.h"
#include "base/text.h"
#include "policy/document.h"

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *text;
    size_t line;
    struct error *error;
};

static const char no_tags[] = "YAML tags are not allowed; put a value that starts with ! in quotes";

static int refuse_at(struct reader *reader, const char *place, const char *message)
{
    reader->line = 1 + count_line_ends(reader->text, (size_t)(place - reader->text));
    return refuse(reader->error, "%s", message);
}

/* libyaml ends a line at these and most editors do not, so a key could hide in a comment. */
static int check_line_ends(struct reader *reader)
{
    static const char *const unseen[] = {"\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9"};
    for (size_t i = 0; i < COUNT_OF(unseen); i++) {
        const char *found = strstr(reader->text, unseen[i]);
        if (found)
            return refuse_at(reader, found, "U+0085, U+2028 and U+2029 are not allowed in YAML");
    }
    return 0;
}

/* libyaml takes quadratic time over these before it reports anything. */
static int check_tag_directives(struct reader *reader)
{
    for (const char *at = strchr(reader->text, '%'); at; at = strchr(at + 1, '%')) {
        bool starts_line = at == reader->text || at[-1] == '\n' || at[-1] == '\r';
        if (starts_line && strncmp(at, "%TAG", 4) == 0)
            return refuse_at(reader, at, no_tags);
    }
    return 0;
}

/* The commonest slips, which libyaml's own words do not explain. */
static const char *syntax_hint(const yaml_parser_t *parser, const char *text)
{
    if (starts_with(text, "```"))
        return "; remove the ``` lines";
    if (starts_with(text, "//") || starts_with(text, "/*"))
        return "; JSON has no comments, and YAML's start with #";
    if (strstr(text, "\xc2\xa0"))
        return "; the text has a no-break space (U+00A0), which is not a space here";
    if (parser->context && strstr(parser->context, "alias"))
        return "; put a value that starts with * in quotes";
    if (strstr(parser->problem, "cannot start any token"))
        return "; indent with spaces, not tabs, and put odd values in quotes";
    return "";
}

static int refuse_syntax(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return out_of_memory(reader->error);
    if (parser->error == YAML_READER_ERROR)
        return refuse_at(reader, reader->text + parser->problem_offset, parser->problem);
    reader->line = parser->problem_mark.line + 1;
    return refuse(reader->error, "not valid YAML: %s%s", parser->problem,
                  syntax_hint(parser, reader->text));
}

static int check_plain(const yaml_char_t *anchor, const yaml_char_t *tag, struct error *error)
{
    if (anchor)
        return refuse(error, "YAML anchors and aliases are not allowed; write the value out, in "
                             "quotes if it starts with * or &");
    return tag ? refuse(error, "%s", no_tags) : 0;
}

static int check_event(const yaml_event_t *event, struct error *error)
{
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        return check_plain(event->data.alias.anchor, NULL, error);
    case YAML_SEQUENCE_START_EVENT:
        return check_plain(event->data.sequence_start.anchor, event->data.sequence_start.tag,
                           error);
    case YAML_MAPPING_START_EVENT:
        return check_plain(event->data.mapping_start.anchor, event->data.mapping_start.tag, error);
    case YAML_SCALAR_EVENT:
        if (memchr(event->data.scalar.value, '\0', event->data.scalar.length))
            return refuse(error, "a NUL character is not allowed");
        return check_plain(event->data.scalar.anchor, event->data.scalar.tag, error);
    default:
        return 0;
    }
}

static int advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return refuse_syntax(reader);
    reader->line = reader->event.start_mark.line + 1;
    return check_event(&reader->event, reader->error);
}

static int read_scalar(const yaml_event_t *event, struct node *node, struct error *error)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    const char *text = (const char *)event->data.scalar.value;
    if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && is_one_of(text, nulls))
        return 0;
    return node_set_text(node, text, event->data.scalar.length, error);
}

static int read_value(struct reader *reader, struct node *node, unsigned depth);

static int read_item(struct reader *reader, struct node *list, unsigned depth)
{
    struct node *child = node_add(list, NULL, reader->line, reader->error);
    return child ? read_value(reader, child, depth) : -reader->error->code;
}

static int read_member(struct reader *reader, struct node *mapping, unsigned depth)
{
    if (reader->event.type != YAML_SCALAR_EVENT)
        return refuse(reader->error, "a key must be a name");
    const char *key = (const char *)reader->event.data.scalar.value;
    struct node *child = node_add(mapping, key, reader->line, reader->error);
    int status = child ? advance(reader) : -reader->error->code;
    return !child || status < 0 ? status : read_value(reader, child, depth);
}

static int read_collection(struct reader *reader, struct node *node, enum node_kind kind,
                           unsigned depth)
{
    yaml_event_type_t end = kind == NODE_LIST ? YAML_SEQUENCE_END_EVENT : YAML_MAPPING_END_EVENT;
    int status = node_open(node, kind, depth, reader->error);
    while (status == 0) {
        status = advance(reader);
        if (status < 0 || reader->event.type == end)
            break;
        status = kind == NODE_LIST ? read_item(reader, node, depth + 1)
                                   : read_member(reader, node, depth + 1);
    }
    return status;
}

/* The reader is on the value's first event, and stops on its last. */
static int read_value(struct reader *reader, struct node *node, unsigned depth)
{
    switch (reader->event.type) {
    case YAML_SCALAR_EVENT:
        return read_scalar(&reader->event, node, reader->error);
    case YAML_SEQUENCE_START_EVENT:
        return read_collection(reader, node, NODE_LIST, depth);
    case YAML_MAPPING_START_EVENT:
        return read_collection(reader, node, NODE_MAPPING, depth);
    default:
        return refuse(reader->error, "not valid YAML: expected a value");
    }
}

static int read_document(struct reader *reader, struct node *root)
{
    if (root->line > 0)
        return refuse(reader->error, "a policy is one YAML document, and a second starts here");
    int status = advance(reader);
    root->line = reader->line;
    return status < 0 ? status : read_value(reader, root, 0);
}

static int read_stream(struct reader *reader, struct node *root)
{
    int status = check_line_ends(reader);
    if (status == 0)
        status = check_tag_directives(reader);
    while (status == 0 && reader->event.type != YAML_STREAM_END_EVENT) {
        status = advance(reader);
        if (status == 0 && reader->event.type == YAML_DOCUMENT_START_EVENT)
            status = read_document(reader, root);
    }
    return status;
}

int document_read_yaml(struct document *document, const char *text, struct error *error)
{
    struct reader reader = {.text = text, .error = error};
    if (!yaml_parser_initialize(&reader.parser))
        return out_of_memory(error);
    yaml_parser_set_encoding(&reader.parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, strlen(text));
    int status = read_stream(&reader, &document->root);
    if (status < 0)
        document->error_line = reader.line;
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return status;
}
