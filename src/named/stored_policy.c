#include "named/stored_policy.h"

#include <string.h>

#include "base/json.h"
#include "policy/load.h"
#include "policy/show.h"

json_t *stored_policy_describe(const struct policy *policy, struct error *error)
{
    auto_buffer struct buffer text = {0};
    if (policy_show(&text, policy, FORMAT_JSON, error) < 0)
        return NULL;
    json_t *given = json_array();
    for (const struct field *field = fields; field->kind; field++)
        if (policy->named & field_bit(field))
            given = json_appended(given, json_string(field->key));
    json_t *stored = json_pack("{s:s,s:o}", "file", text.data, "given", given);
    if (!stored)
        out_of_memory(error);
    return stored;
}

int stored_policy_load(struct policy *policy, const json_t *stored, struct error *error)
{
    static const struct origin root = {.folder = "/"};
    const char *text = json_text(stored, "file");
    policy_init(policy);
    if (text[0] != '{')
        return fail_plainly(error, EBADMSG, "its policy is damaged");
    if (policy_load(policy, "its policy", text, strlen(text), &root, error) < 0)
        return -error->code;
    const json_t *given = json_object_get(stored, "given");
    policy->named = 0;
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *key = json_string_value(json_array_get(given, i));
        const struct field *field = key ? field_by_key(key) : NULL;
        policy->named |= field ? field_bit(field) : 0;
    }
    return policy_finish(policy, false, error);
}

int stored_policy_copy(struct policy *copy, const struct policy *policy, struct error *error)
{
    json_auto_t *stored = stored_policy_describe(policy, error);
    policy_init(copy);
    return stored ? stored_policy_load(copy, stored, error) : -error->code;
}
