#include "verify/checklist.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"

static const char *const mark_names[] = {
    [MARK_PASS] = "pass", [MARK_WARN] = "warn", [MARK_FAIL] = "fail", [MARK_SKIP] = "skip"};

void checklist_add(struct checklist *list, const char *category, const char *name, enum mark mark,
                   const char *detail, const char *control)
{
    list->counts[mark]++;
    list->checks =
        json_appended(list->checks, json_pack("{s:s,s:s,s:s,s:o,s:s?}", "category", category,
                                              "name", name, "status", mark_names[mark], "detail",
                                              json_of_bytes(detail), "control", control));
}

json_t *checklist_describe(const struct checklist *list)
{
    return json_pack("{s:b,s:O}", "ok", list->counts[MARK_FAIL] == 0, "checks", list->checks);
}

static bool has_mark(const json_t *check, enum mark mark)
{
    return strcmp(json_text(check, "status"), mark_names[mark]) == 0;
}

void checklist_write_text(struct buffer *out, const struct checklist *list)
{
    const char *category = "";
    for (size_t i = 0; i < json_array_size(list->checks); i++) {
        const json_t *check = json_array_get(list->checks, i);
        if (strcmp(category, json_text(check, "category")) != 0)
            buffer_printf(out, "%s\n", json_text(check, "category"));
        category = json_text(check, "category");
        buffer_printf(out, "  %s  %-17s ",
                      has_mark(check, MARK_FAIL) ? "FAIL" : json_text(check, "status"),
                      json_text(check, "name"));
        text_append_escaped(out, json_text(check, "detail"));
        buffer_append_text(out, "\n");
    }
    buffer_printf(out, "\n%zu passed, %zu failed, %zu with a warning, %zu skipped\n",
                  list->counts[MARK_PASS], list->counts[MARK_FAIL], list->counts[MARK_WARN],
                  list->counts[MARK_SKIP]);
}

/* XML has no way to write a control character, or these two that are not characters at all. */
static void append_xml(struct buffer *out, const char *text)
{
    auto_buffer struct buffer plain = {0};
    text_append_escaped(&plain, text);
    for (const char *at = buffer_text(&plain); *at; at++) {
        if (starts_with(at, "\xef\xbf\xbe") || starts_with(at, "\xef\xbf\xbf")) {
            buffer_append_text(out, "?");
            at += 2;
        } else {
            buffer_printf(out, strchr("<>&\"", *at) ? "&#%d;" : "%c", *at);
        }
    }
}

void checklist_write_junit(struct buffer *out, const struct checklist *list)
{
    buffer_printf(out,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
                  "  <testsuite name=\"holdfast verify\" tests=\"%zu\" failures=\"%zu\" "
                  "errors=\"0\" skipped=\"%zu\">\n",
                  json_array_size(list->checks), list->counts[MARK_FAIL], list->counts[MARK_SKIP]);
    for (size_t i = 0; i < json_array_size(list->checks); i++) {
        const json_t *check = json_array_get(list->checks, i);
        const char *element = has_mark(check, MARK_FAIL)   ? "failure"
                              : has_mark(check, MARK_SKIP) ? "skipped"
                                                           : NULL;
        buffer_printf(out, "    <testcase classname=\"%s\" name=\"%s\">",
                      json_text(check, "category"), json_text(check, "name"));
        if (element)
            buffer_printf(out, "<%s message=\"", element);
        else
            buffer_printf(out, "<system-out>%s: ", json_text(check, "status"));
        append_xml(out, json_text(check, "detail"));
        buffer_printf(out, "%s</testcase>\n", element ? "\"/>" : "</system-out>");
    }
    buffer_append_text(out, "  </testsuite>\n</testsuites>\n");
}
