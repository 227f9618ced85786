/* The gateway's settings from a briefing that is written as lines. Its hosts are only ever text. */
#pragma once

#include "unit.h"

#include "gateway/settings.h"

static struct settings settings;
static struct error error;

static inline int brief(const char *lines)
{
    auto_buffer struct buffer briefing = {0};
    buffer_append_text(&briefing, lines);
    for (char *end = briefing.data; (end = strchr(end, '\n'));)
        *end++ = '\0';
    settings_free(&settings);
    settings = (struct settings){0};
    return settings_parse(&settings, &briefing, &error);
}

static inline struct endpoint endpoint_of(const char *text)
{
    struct endpoint endpoint;
    assert_int_equal(endpoint_parse(&endpoint, text, strlen(text), &error), 0);
    return endpoint;
}
