#include "library/run.h"

#include <string.h>
#include <unistd.h>

const char *hf_version(void)
{
    return HOLDFAST_VERSION;
}

int hf_run(hf_result **result, const char *const *command, const hf_options *options,
           hf_error *error)
{
    auto_call struct call call = call_begin(options, error);
    *result = NULL;
    call_word(&call, "run");
    call_word(&call, "--owner=%d", (int)getpid());
    call_operands(&call, command);
    return call_end(&call, call_for_result(&call, result));
}

/* The code goes through stdin, where it has room and other users cannot see it. */
void run_add_code(struct call *call, const char *language, const char *code)
{
    if (language)
        call_word(call, "--lang=%s", language);
    call_operands(call, (const char *[]){"-", NULL});
    if (call_require(call, code != NULL, "no code was given"))
        call_input(call, code, strlen(code));
}

int hf_eval(hf_result **result, const char *language, const char *code, const hf_options *options,
            hf_error *error)
{
    auto_call struct call call = call_begin(options, error);
    *result = NULL;
    call_word(&call, "eval");
    call_word(&call, "--owner=%d", (int)getpid());
    run_add_code(&call, language, code);
    return call_end(&call, call_for_result(&call, result));
}

int hf_invoke(hf_result **result, const char *const *words, const hf_options *options,
              hf_error *error)
{
    auto_call struct call call = call_begin(options, error);
    *result = NULL;
    call_require(&call, words && *words, "no subcommand was given");
    for (; words && *words && strcmp(*words, "--") != 0; words++)
        call_word(&call, "%s", *words);
    if (words && *words)
        call_operands(&call, words + 1);
    return call_end(&call, call_for_result(&call, result));
}
