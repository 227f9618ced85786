/* What the checks of `verify` share. */
#pragma once

#include "jail/probes.h"
#include "verify/canaries.h"
#include "verify/checklist.h"
#include "view/view.h"

#define CANARY_VARIABLE "HOLDFAST_VERIFY_CANARY"

struct verifier {
    const struct policy *policy;
    const struct view *view; /* that a run would have */
    struct canaries canaries;
    json_t *first_result; /* of a probe that did nothing */
    struct checklist *list;
    const char *category;
    const char *name; /* of the check in hand */
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* One run of a probe. */
struct trial {
    const char *const *words;   /* a probe and its operands, or a program */
    const char *const *changes; /* keys and values to lay over the policy; may be NULL */
    bool lifts_denials;         /* it leaves out the deny rules */
    bool is_bare;               /* it runs outside any sandbox, as a control */
    /* Called every few milliseconds while it runs. Either may be NULL. */
    void (*attend)(void *context);
    void *context;
};

/* Returns its result, which for a bare one has only `stdout`. NULL if there is none. */
json_t *trial_run(const struct verifier *self, struct trial trial);

/* What the probe said of its operand at `index`: 0, an errno, or -1 if it did not get so far. */
int trial_answer(const json_t *result, size_t index);

/* The same for the first operand, of a trial whose result is of no other use. */
int trial_ask(const struct verifier *self, struct trial trial);

bool trial_has_status(const json_t *result, const char *status);
bool trial_has_denial(const json_t *result, const char *kind, const char *target_start);

/* A path as the value of a grant. */
struct grant_text {
    char text[2 * PATH_MAX];
} grant_text(const char *path);

void conclude(struct verifier *self, enum mark mark, const char *format, ...) PRINTF_LIKE(3, 4);

/* A pass, if the control worked: a probe that can never succeed proves nothing, and so fails. */
void conclude_held(struct verifier *self, bool control_worked, const char *control,
                   const char *format, ...) PRINTF_LIKE(4, 5);

/* A failure, for a trial that gave no answer. */
void conclude_unknown(struct verifier *self, const json_t *result);

struct check {
    const char *name;
    void (*run)(struct verifier *self);
};

/* Each ends with a NULL name. */
extern const struct check isolation_checks[], file_checks[], network_checks[], resource_checks[],
    credential_checks[], life_checks[], monitoring_checks[];

/* Adds each path inside by which a grant, or none, would lead to this one of the host. */
void list_ways_to(const struct verifier *self, const char *host, struct strings *ways);
