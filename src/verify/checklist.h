/* What `verify` found, and its three forms. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

enum mark {
    MARK_PASS,
    MARK_WARN, /* the policy opens something, narrowly and by name */
    MARK_FAIL,
    MARK_SKIP, /* the policy has nothing of the kind */
    MARK_COUNT,
};

struct checklist {
    json_t *checks; /* of {category, name, status, detail, control}; NULL without memory */
    size_t counts[MARK_COUNT];
};

/* `control` is what showed that the probe can succeed, or NULL. */
void checklist_add(struct checklist *list, const char *category, const char *name, enum mark mark,
                   const char *detail, const char *control);

json_t *checklist_describe(const struct checklist *list);
void checklist_write_text(struct buffer *out, const struct checklist *list);
void checklist_write_junit(struct buffer *out, const struct checklist *list);
