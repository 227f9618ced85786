/* `holdfast doctor`. */
#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/words.h"
#include "doctor/checkup.h"

static int print_as_json(const struct checkup *checkup, struct error *error)
{
    json_t *checks = json_array();
    for (const struct check *check = checkup->checks; check < checkup->checks + checkup->count;
         check++)
        checks = json_appended(
            checks, json_pack("{s:s,s:s,s:o,s:o}", "name", check->name, "status",
                              health_name(check->health), "detail", json_of_bytes(check->detail),
                              "fix", check->fix[0] ? json_of_bytes(check->fix) : json_null()));
    return print_json(json_pack("{s:b,s:o}", "ok", checkup->runs_containers, "checks", checks),
                      error);
}

static int print_for_person(const struct checkup *checkup, struct error *error)
{
    auto_buffer struct buffer text = {0};
    for (const struct check *check = checkup->checks; check < checkup->checks + checkup->count;
         check++) {
        buffer_printf(&text, "%-8s %-11s ", health_name(check->health), check->name);
        text_append_escaped(&text, check->detail);
        if (check->fix[0]) {
            buffer_printf(&text, "\n%-20s Fix: ", "");
            text_append_escaped(&text, check->fix);
        }
        buffer_append_text(&text, "\n");
    }
    return print_buffer(&text, error);
}

int command_doctor(const struct invocation *invocation, struct error *error)
{
    static struct checkup checkup; /* too large for the stack */
    checkup_make(&checkup);
    int status =
        (flag_given(invocation, "--json") ? print_as_json : print_for_person)(&checkup, error);
    return status < 0 ? status : checkup.runs_containers ? EXIT_SUCCESS : EXIT_FAILURE;
}
