#include "sandbox/outcome.h"

#include <stdio.h>
#include <string.h>

#include "base/json.h"

struct outcome outcome_of(const struct result *result)
{
    return (struct outcome){result_describe(result), result->own_exit_code, result->self_evident,
                            false};
}

struct outcome outcome_of_error(const char *id, const struct error *error)
{
    struct result result;
    result_init(&result);
    if (id)
        snprintf(result.id, sizeof result.id, "%s", id);
    result_set_error(&result, error);
    return outcome_of(&result);
}

void outcome_add_reply(struct outcome *outcome, const struct reply *reply)
{
    outcome->result = json_with(reply_add_fields(reply, outcome->result), "state_kept",
                                json_boolean(outcome->state_kept));
    auto_strings struct strings notices = {0};
    if (reply->is_cut)
        strings_add(&notices, "The code's value, displays or findings were too many or too "
                              "large, and some were left out.");
    outcome_add_notices(outcome, &notices);
}

void outcome_add_notices(struct outcome *outcome, const struct strings *notices)
{
    json_t *all = json_of_sentences(notices);
    json_array_extend(all, json_object_get(outcome->result, "notices"));
    outcome->result = json_with(outcome->result, "notices", all);
}

bool outcome_is(const struct outcome *outcome, const char *field, const char *value)
{
    return strcmp(json_text(outcome->result, field), value) == 0;
}

bool outcome_ran_nothing(const struct outcome *outcome)
{
    return outcome_is(outcome, "status", status_name(STATUS_REJECTED)) ||
           outcome_is(outcome, "status", status_name(STATUS_SETUP_FAILED));
}

void outcome_free(struct outcome *outcome)
{
    json_decref(outcome->result);
    outcome->result = NULL;
}
