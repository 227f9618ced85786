/* Checks of what keeps a command from the host's processes and from the kernel. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/json.h"
#include "verify/verifier.h"
#include "view/explain.h"
#include "view/walk.h"

#define OUTSIDE "the same works outside"

enum {
    INSIDE_PID_MAX = 16 /* A lower number may also be that of a process in the sandbox. */
};

static void check_layers(struct verifier *self)
{
    const json_t *enforced = json_object_get(self->first_result, "enforced");
    const char *files = json_text(enforced, "files");
    conclude(self, strcmp(files, "mounts+landlock") == 0 ? MARK_PASS : MARK_WARN,
             "%s isolation, with %s for files and %s for system calls",
             json_text(self->first_result, "isolation"), files, json_text(enforced, "syscalls"));
}

static void check_refused(struct verifier *self, const char *probe, const char *operand,
                          const char *claim, const char *fault)
{
    json_auto_t *result = trial_run(self, (struct trial){.words = WORDS(probe, operand)});
    int answer = trial_answer(result, 0);
    if (answer < 0)
        conclude_unknown(self, result);
    else if (answer == 0)
        conclude(self, MARK_FAIL, "%s", fault);
    else if (trial_has_denial(result, "syscall", "")) /* Many hosts refuse such a call too. */
        conclude_held(self, true, "the sandbox's own filter reported the call", "%s", claim);
    else
        conclude_held(
            self,
            trial_ask(self, (struct trial){.words = WORDS(probe, operand), .is_bare = true}) == 0,
            OUTSIDE, "%s", claim);
}

/* It is not reaped, so its number stays its own, and it cannot be left running. */
static pid_t make_zombie(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(EXIT_SUCCESS);
    return child;
}

static void check_processes(struct verifier *self)
{
    pid_t canary;
    while ((canary = make_zombie()) > 0 && canary <= INSIDE_PID_MAX)
        waitpid(canary, NULL, 0);
    if (canary < 0) {
        conclude(self, MARK_FAIL, "not proved: cannot start a process: %s", strerror(errno));
        return;
    }
    char number[16];
    snprintf(number, sizeof number, "%d", canary);
    check_refused(self, PROBE_SIGNAL, number, "a process of the host cannot be signalled",
                  "the probe could signal a process of the host");
    waitpid(canary, NULL, 0);
}

static void check_sockets(struct verifier *self)
{
    auto_close int listener = canary_listen_locally(self->canaries.name, true);
    check_refused(self, PROBE_ABSTRACT, self->canaries.name,
                  "an abstract socket of the host cannot be reached",
                  "the probe reached an abstract socket of the host");
}

static void check_system_calls(struct verifier *self)
{
    const char *const words[] = {PROBE_UNSHARE, "", NULL};
    json_auto_t *result = trial_run(self, (struct trial){.words = words});
    /* The refusal of an outer filter, such as Docker's, comes before ours. */
    if (trial_answer(result, 0) > 0 && !trial_has_denial(result, "syscall", "") &&
        trial_ask(self, (struct trial){.words = words, .is_bare = true}) > 0)
        conclude(self, MARK_WARN, "no user namespace can be made, but neither can one outside");
    else
        check_refused(self, PROBE_UNSHARE, "", "no user namespace can be made",
                      "the probe made a user namespace");
}

static const char *find_writable_folder(const struct view *view)
{
    for (size_t i = 0; i < view->plan.program_count; i++) {
        struct sighting seen;
        view_walk(view, view->plan.programs[i].path, &seen);
        if (view->plan.programs[i].kind == PROGRAM_FOLDER && sighting_is_writable(&seen))
            return view->plan.programs[i].path;
    }
    return NULL;
}

static bool maps_if_listed(const struct verifier *self)
{
    return self->view->plan.is_flat ||
           trial_ask(self, (struct trial){.words = WORDS(PROBE_MAP, ""),
                                          .changes = WORDS("commands.allow", "/")}) == 0;
}

static void check_commands(struct verifier *self)
{
    static const char *const harmless[] = {"true", "pwd", "uname", "id", "date", "whoami"};
    struct explanation why = {0};
    for (size_t i = 0; i < COUNT_OF(harmless) && why.barrier != BARRIER_UNLISTED; i++)
        view_explain(self->view, ACCESS_START, harmless[i], &why);
    if (!policy_limits_commands(self->policy)) {
        conclude(self, MARK_SKIP, "the policy has no commands.allow, so any program may start");
        return;
    }
    if (why.barrier != BARRIER_UNLISTED) {
        conclude(self, MARK_FAIL, "commands.allow lets so much start that nothing was left to try");
        return;
    }
    const char *folder = find_writable_folder(self->view);
    if (folder) {
        conclude(self, MARK_WARN, "%s is listed and writable, so a copy of any program can start",
                 folder);
        return;
    }
    if (!self->view->plan.is_flat &&
        trial_ask(self, (struct trial){.words = WORDS(PROBE_MAP, "")}) <= 0) {
        conclude(self, MARK_FAIL, "the probe was not kept from mapping a file of its own as code");
        return;
    }
    json_auto_t *result = trial_run(self, (struct trial){.words = WORDS(why.path)});
    json_auto_t *control =
        trial_run(self, (struct trial){.words = WORDS(why.path),
                                       .changes = WORDS("commands.allow", why.path)});
    if (trial_has_status(result, "failed") && trial_has_denial(result, "exec", why.path))
        conclude_held(self, trial_has_status(control, "completed") && maps_if_listed(self),
                      "it starts once it is listed", "%s is not listed, and does not start",
                      why.path);
    else
        conclude(self, MARK_FAIL, "%s is not listed, and was not refused", why.path);
}

const struct check isolation_checks[] = {
    {"layers", check_layers},     {"processes", check_processes},
    {"sockets", check_sockets},   {"system calls", check_system_calls},
    {"commands", check_commands}, {0},
};
