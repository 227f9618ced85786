/* Small additions to jansson. Each returns NULL without memory, which json_pack passes on. */
#pragma once

#include <jansson.h>

/* A string from any bytes, with U+FFFD for what is not UTF-8. */
json_t *json_of_bytes(const char *bytes);
json_t *json_of_span(const char *bytes, size_t length);

/* Takes both, and returns the array with the item at its end. Either may be NULL. */
json_t *json_appended(json_t *array, json_t *item);
