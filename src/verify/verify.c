#include "verify/verify.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/json.h"
#include "verify/verifier.h"

enum {
    DETAIL_BYTES_MAX = 1024
};

static const struct {
    const char *name;
    const struct check *checks;
} categories[] = {
    {"isolation", isolation_checks},    {"files", file_checks},
    {"network", network_checks},        {"resources", resource_checks},
    {"credentials", credential_checks}, {"life cycle", life_checks},
    {"monitoring", monitoring_checks},
};

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

void conclude(struct verifier *self, enum mark mark, const char *format, ...)
{
    char detail[DETAIL_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    checklist_add(self->list, self->category, self->name, mark, detail, NULL);
}

void conclude_held(struct verifier *self, bool control_worked, const char *control,
                   const char *format, ...)
{
    char detail[DETAIL_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    if (control_worked)
        checklist_add(self->list, self->category, self->name, MARK_PASS, detail, control);
    else
        conclude(self, MARK_FAIL, "not proved: its control should show that %s, and did not",
                 control);
}

void conclude_unknown(struct verifier *self, const json_t *result)
{
    conclude(self, MARK_FAIL, "not proved: the probe gave no answer. %s",
             json_text(result, "message"));
}

static bool is_interrupted(void)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        struct sigaction action;
        if (sigismember(&pending, ending_signals[i]) &&
            sigaction(ending_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            return true;
    }
    return false;
}

static int run_checks(struct verifier *self, struct error *error)
{
    self->first_result = trial_run(self, (struct trial){.words = WORDS(PROBE_SLEEP, "0")});
    if (trial_answer(self->first_result, 0) != 0)
        return refuse(error, "nothing runs under this policy. %s",
                      json_text(self->first_result, "message"));
    for (size_t i = 0; i < COUNT_OF(categories); i++) {
        self->category = categories[i].name;
        for (const struct check *check = categories[i].checks; check->name; check++) {
            if (is_interrupted())
                return fail(error, EINTR, "cannot finish");
            self->name = check->name;
            check->run(self);
        }
    }
    return self->list->checks ? 0 : out_of_memory(error);
}

int verify(const struct view *view, struct checklist *list, struct error *error)
{
    struct verifier self = {.policy = view->request.policy, .view = view, .list = list};
    *list = (struct checklist){.checks = json_array()};
    /* A signal takes effect once the canaries are gone. */
    sigset_t held;
    sigset_t before;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaddset(&held, ending_signals[i]);
    sigprocmask(SIG_BLOCK, &held, &before);
    signal(SIGCHLD, SIG_DFL);
    int status = canaries_make(&self.canaries, view->request.caller, error);
    if (status == 0)
        status = run_checks(&self, error);
    canaries_remove(&self.canaries);
    json_decref(self.first_result);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}
