#include "sandbox/result.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

int result_init(struct result *result)
{
    static const char alphabet[] = "0123456789abcdefghjkmnpqrstvwxyz";
    *result = (struct result){
        .exit_code = NOT_MEASURED,
        .own_exit_code = EXIT_NOTHING_RAN,
        .cpu_ms = NOT_MEASURED,
        .memory_peak_bytes = NOT_MEASURED,
        .processes_peak = NOT_MEASURED,
    };
    unsigned char random[ID_LENGTH];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return negative_errno();
    for (size_t i = 0; i < ID_LENGTH; i++)
        result->id[i] = alphabet[random[i] % (sizeof alphabet - 1)];
    return 0;
}

void result_set(struct result *result, enum status status, enum cause cause, const char *format,
                ...)
{
    result->status = status;
    result->cause = cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result->message, sizeof result->message, format, arguments);
    va_end(arguments);
}

void result_set_error(struct result *result, const struct error *error)
{
    result_set(result, error->refused ? STATUS_REJECTED : STATUS_SETUP_FAILED,
               error->refused ? CAUSE_POLICY : CAUSE_SANDBOX, "%s", error->message);
    result->own_exit_code = EXIT_NOTHING_RAN;
}

void result_add_denial(struct result *result, struct denial denial)
{
    for (size_t i = 0; i < result->denial_count; i++) {
        struct denial *known = &result->denials[i];
        if (strcmp(known->kind, denial.kind) == 0 && strcmp(known->target, denial.target) == 0) {
            known->count += denial.count;
            return;
        }
    }
    struct denial *denials = array_grow(result->denials, result->denial_count, sizeof *denials);
    if (!denials)
        return;
    denials[result->denial_count++] = denial;
    result->denials = denials;
}

bool result_has_denial(const struct result *result, const char *kind)
{
    for (size_t i = 0; i < result->denial_count; i++)
        if (strcmp(result->denials[i].kind, kind) == 0)
            return true;
    return false;
}

struct signal_name signal_name(int number)
{
    struct signal_name name;
    const char *abbreviation = sigabbrev_np(number);
    if (abbreviation)
        snprintf(name.text, sizeof name.text, "SIG%s", abbreviation);
    else
        snprintf(name.text, sizeof name.text, "SIG%d", number);
    return name;
}

void result_free(struct result *result)
{
    capture_free(&result->output[0]);
    capture_free(&result->output[1]);
    free(result->denials);
    for (size_t i = 0; i < result->change_count; i++)
        free(result->changes[i].path);
    free(result->changes);
    for (size_t i = 0; i < result->output_count; i++)
        free(result->outputs[i].path);
    free(result->outputs);
    strings_free(&result->notices);
}
