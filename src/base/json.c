#include "base/json.h"

#include <string.h>

#include "base/text.h"

json_t *json_of_bytes(const char *bytes)
{
    return json_of_span(bytes, strlen(bytes));
}

json_t *json_of_span(const char *bytes, size_t length)
{
    auto_buffer struct buffer text = {0};
    text_append_valid(&text, bytes, length);
    return text.failed ? NULL : json_stringn(buffer_text(&text), text.length);
}

json_t *json_appended(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}
