#include "doctor/own_run.h"

#include <limits.h>
#include <string.h>

#include "base/json.h"
#include "base/list.h"
#include "host/output.h"
#include "host/programs.h"

/* In the place of the result that a killed run could not give. */
static json_t *timed_out(void)
{
    return json_pack("{s:s,s:o}", "status", "timeout", "message",
                     json_sprintf("a trial run did not end in %d s. The machine may be overloaded",
                                  OUTPUT_PATIENCE_MS / 1000));
}

json_t *own_run_by(const char *program, const char *task_id, const char *const *flags)
{
    const char *first[] = {program, "run", "--json", "--task-id", task_id, "--workdir=none"};
    auto_strings struct strings arguments = {0};
    auto_buffer struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        strings_add(&arguments, first[i]);
    for (; *flags; flags++)
        strings_add(&arguments, *flags);
    strings_add(&arguments, "true");
    int status = arguments.failed ? -ENOMEM : output_of(arguments.items, &text);
    if (status == -ETIMEDOUT)
        return timed_out();
    return status < 0 ? NULL : json_parse_text(buffer_text(&text), 0, NULL);
}

json_t *own_run(const char *task_id, const char *flag, const char *other_flag)
{
    char program[PATH_MAX];
    return own_program_find(program) < 0
               ? NULL
               : own_run_by(program, task_id, (const char *[]){flag, other_flag, NULL});
}

const char *own_run_trouble(const json_t *result)
{
    if (!result)
        return "holdfast could not run itself";
    if (strcmp(json_text(result, "status"), "completed") != 0)
        return json_text(result, "message");
    if (json_is_true(json_object_get(json_object_get(result, "network"), "gateway_lost")))
        return json_string_value(json_array_get(json_object_get(result, "notices"), 0));
    return NULL;
}

const char *own_run_enforced(const json_t *result, const char *key)
{
    return json_text(json_object_get(result, "enforced"), key);
}
