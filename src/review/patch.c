#include "review/patch.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "review/git_binary.h"

#define BOLD "\033[1m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define CYAN "\033[36m"
#define PLAIN "\033[m"

enum {
    CONTEXT_LINES = 3
};

struct writer {
    struct buffer *out;
    struct patch_style style;
    const char *path;
};

static void begin_line(const struct writer *writer, const char *colour)
{
    buffer_append_text(writer->out, writer->style.commented ? "# " : "");
    buffer_append_text(writer->out, writer->style.colour ? colour : "");
}

static void end_line(const struct writer *writer)
{
    buffer_append_text(writer->out, writer->style.colour ? PLAIN "\n" : "\n");
}

#define WRITE_LINE(writer, colour, ...) \
    (begin_line(writer, colour), buffer_printf((writer)->out, __VA_ARGS__), end_line(writer))

void patch_append_note(struct buffer *out, struct patch_style style, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    style.commented = true;
    struct writer writer = {out, style, NULL};
    begin_line(&writer, YELLOW);
    text_append_escaped(out, text);
    end_line(&writer);
}

/* SIDE/PATH, in the quotes and octal escapes that git reads if it needs them. */
static void quote_name(struct buffer *name, char side, const char *path)
{
    auto_buffer struct buffer body = {0};
    for (const char *at = path; *at;) {
        uint32_t c;
        size_t size = utf8_decode(at, strnlen(at, 4), &c);
        if (size > 0 && !can_drive_terminal(c)) {
            buffer_printf(&body, "%s%.*s", c == '"' || c == '\\' ? "\\" : "", (int)size, at);
            at += size;
        } else {
            buffer_printf(&body, "\\%03o", (unsigned char)*at++);
        }
    }
    const char *quote = strchr(buffer_text(&body), '\\') || ends_with(path, " ") ? "\"" : "";
    name->failed |= body.failed;
    buffer_printf(name, "%s%c/%s%s", quote, side, buffer_text(&body), quote);
}

static void write_content_line(const struct writer *writer, char sign, const struct lines *lines,
                               size_t index)
{
    const char *text = lines->starts[index];
    size_t size = line_size(lines, index);
    bool has_newline = text[size - 1] == '\n';
    size -= has_newline;
    begin_line(writer, sign == '+' ? GREEN : sign == '-' ? RED : "");
    buffer_append(writer->out, &sign, 1);
    if (writer->style.for_person || writer->style.commented)
        text_append_escaped_bytes(writer->out, text, size, true);
    else
        buffer_append(writer->out, text, size);
    end_line(writer);
    if (!has_newline)
        WRITE_LINE(writer, "", "\\ No newline at end of file");
}

struct place {
    size_t old;
    size_t new;
};

/* `changed` is false one past the end, so neither of these runs over. */
static bool differs_at(const struct lines *old, const struct lines *new, struct place at)
{
    return old->changed[at.old] || new->changed[at.new];
}

static size_t same_lines_at(const struct lines *old, const struct lines *new, struct place at)
{
    size_t count = 0;
    while (at.old + count < old->count &&
           !differs_at(old, new, (struct place){at.old + count, at.new + count}))
        count++;
    return count;
}

/* From a changed line to the end of the context after it, taking in the changes near by. */
static struct place hunk_end(const struct lines *old, const struct lines *new, struct place at)
{
    for (;;) {
        while (old->changed[at.old])
            at.old++;
        while (new->changed[at.new])
            at.new ++;
        size_t same = same_lines_at(old, new, at);
        struct place next = {at.old + same, at.new + same};
        if (same > 2 * (size_t)CONTEXT_LINES || !differs_at(old, new, next))
            return (struct place){at.old + smaller(same, CONTEXT_LINES),
                                  at.new + smaller(same, CONTEXT_LINES)};
        at = next;
    }
}

static void write_hunk(const struct writer *writer, const struct lines *old,
                       const struct lines *new, struct place at, struct place end)
{
    WRITE_LINE(writer, CYAN, "@@ -%zu,%zu +%zu,%zu @@", at.old + (end.old > at.old),
               end.old - at.old, at.new + (end.new > at.new), end.new - at.new);
    while (at.old < end.old || at.new < end.new) {
        if (old->changed[at.old]) {
            write_content_line(writer, '-', old, at.old++);
        } else if (new->changed[at.new]) {
            write_content_line(writer, '+', new, at.new ++);
        } else {
            write_content_line(writer, ' ', old, at.old++);
            at.new ++;
        }
    }
}

static void write_hunks(const struct writer *writer, const struct lines *old,
                        const struct lines *new)
{
    for (struct place at = {0, 0};;) {
        size_t same = same_lines_at(old, new, at);
        struct place first = {at.old + same, at.new + same};
        if (!differs_at(old, new, first))
            return;
        size_t context = smaller(same, CONTEXT_LINES);
        at = hunk_end(old, new, first);
        write_hunk(writer, old, new, (struct place){first.old - context, first.new - context}, at);
    }
}

static void write_modes(const struct writer *writer, unsigned old, unsigned new)
{
    if (!old) {
        WRITE_LINE(writer, BOLD, "new file mode %o", new);
    } else if (!new) {
        WRITE_LINE(writer, BOLD, "deleted file mode %o", old);
    } else if (old != new) {
        WRITE_LINE(writer, BOLD, "old mode %o", old);
        WRITE_LINE(writer, BOLD, "new mode %o", new);
    }
}

static void write_file(const struct writer *writer, const struct versions *versions, bool as_binary)
{
    const struct version *old = &versions->old;
    const struct version *new = &versions->new;
    auto_buffer struct buffer a = {0};
    auto_buffer struct buffer b = {0};
    quote_name(&a, 'a', writer->path);
    quote_name(&b, 'b', writer->path);
    writer->out->failed |= a.failed || b.failed;
    WRITE_LINE(writer, BOLD, "diff --git %s %s", buffer_text(&a), buffer_text(&b));
    write_modes(writer, old->git_mode, new->git_mode);
    if (versions_have_same_bytes(versions))
        return;
    if (as_binary && (writer->style.for_person || writer->style.commented)) {
        WRITE_LINE(writer, "", "Binary: %s, was %s", phrase_bytes(new->size).text,
                   old->git_mode ? phrase_bytes(old->size).text : "absent");
    } else if (as_binary) {
        git_binary_append(writer->out, old, new);
    } else {
        const char *ending = strchr(writer->path, ' ') ? "\t" : ""; /* which ends such a name */
        WRITE_LINE(writer, BOLD, "--- %s%s", old->git_mode ? buffer_text(&a) : "/dev/null",
                   old->git_mode ? ending : "");
        WRITE_LINE(writer, BOLD, "+++ %s%s", new->git_mode ? buffer_text(&b) : "/dev/null",
                   new->git_mode ? ending : "");
        write_hunks(writer, &old->lines, &new->lines);
    }
}

/* For git, a file that becomes a link, or the reverse, is deleted and made anew. */
static void write_change(const struct writer *writer, const struct versions *versions,
                         bool as_binary)
{
    static char no_bytes[1];
    static bool no_change[1];
    static const struct version absent = {.bytes = no_bytes, .lines.changed = no_change};
    unsigned old = versions->old.git_mode;
    unsigned new = versions->new.git_mode;
    if (old && new && (old & S_IFMT) != (new &S_IFMT)) {
        write_file(writer, &(struct versions){.old = versions->old, .new = absent}, as_binary);
        write_file(writer, &(struct versions){.old = absent, .new = versions->new}, as_binary);
    } else if (old != new || !versions_have_same_bytes(versions)) {
        write_file(writer, versions, as_binary);
    }
}

void patch_append(struct buffer *out, const char *path, const struct versions *versions,
                  struct patch_style style)
{
    bool must_encode = versions->has_controls && !style.for_person && !style.commented;
    if (must_encode)
        write_change(&(struct writer){out, {.commented = true}, path}, versions, false);
    write_change(&(struct writer){out, style, path}, versions, versions->is_binary || must_encode);
}
