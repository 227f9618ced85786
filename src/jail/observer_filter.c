/* The instructions that go before a compiled filter, for a sandbox that is observed. */
#include <link.h>
#include <stddef.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "jail/filter.h"
#include "jail/observer.h"

#define LOAD(member, word) \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member) + 4 * (size_t)(word))

enum {
    LOW_WORD, /* Both architectures are little-endian. */
    HIGH_WORD,
    ARCHITECTURE_TEST = 1, /* where libseccomp puts it */
    OWN_CODE_STEPS = 10,
};

struct range_of_code {
    uint64_t first;
    uint64_t last;
};

struct program_text {
    struct sock_filter steps[BPF_MAXINSNS];
    unsigned short count;
};

static struct sock_fprog plain_program(const struct plan *plan)
{
    return plan->is_flat ? filter_without_namespaces() : filter_program(plan_has_layers(plan));
}

bool observer_is_all(const struct plan *plan, const struct seccomp_data *call)
{
    return filter_judge(plain_program(plan), call) == SECCOMP_RET_ALLOW;
}

static int find_segment(struct dl_phdr_info *object, size_t size, void *context)
{
    struct range_of_code *range = context;
    (void)size;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        uint64_t first = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
        if (object->dlpi_phdr[i].p_type == PT_LOAD &&
            range->first - first < object->dlpi_phdr[i].p_memsz) {
            *range = (struct range_of_code){first, first + object->dlpi_phdr[i].p_memsz - 1};
            return 1;
        }
    }
    return 0;
}

/* The C library's, from where all of holdfast's calls are made. */
static struct range_of_code own_code(void)
{
    struct range_of_code range = {.first = (uintptr_t)getauxval};
    dl_iterate_phdr(find_segment, &range);
    return range;
}

static void add(struct program_text *text, const struct sock_filter *steps, size_t count)
{
    memcpy(text->steps + text->count, steps, count * sizeof *steps);
    text->count = (unsigned short)(text->count + count);
}

/* Init is under the filter too, and would wait for its own answer. */
static void pass_over_own_calls(struct program_text *text, uint8_t steps_after)
{
    struct range_of_code own = own_code();
    const struct sock_filter steps[OWN_CODE_STEPS] = {
        LOAD(instruction_pointer, HIGH_WORD),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)(own.first >> 32), 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(own.first >> 32), 0, 7),
        LOAD(instruction_pointer, LOW_WORD),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, (uint32_t)own.first, 0, 5),
        LOAD(instruction_pointer, HIGH_WORD),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)(own.last >> 32), 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(own.last >> 32), 0,
                 (uint8_t)(steps_after + 2)),
        LOAD(instruction_pointer, LOW_WORD),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)own.last, 0, steps_after),
    };
    add(text, steps, COUNT_OF(steps));
}

/*
 * Only an observed call reaches the test of its address, since the kernel remembers the verdict
 * of every call that is judged by its number alone.
 */
static void add_observation(struct program_text *text, const struct plan *plan,
                            uint32_t architecture)
{
    uint8_t count = 0;
    for (const struct observed_call *row = observed_calls; row->number >= 0; row++)
        count = (uint8_t)(count + observer_watches(plan, row));
    uint8_t rest = (uint8_t)(count + 1 + OWN_CODE_STEPS + 1);
    /* A file in memory is out of Landlock's sight, and on no mount of ours. */
    uint32_t absent = plan->limits_programs ? SYS_memfd_create : UINT32_MAX;
    const struct sock_filter head[] = {
        LOAD(arch, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, architecture, 0, (uint8_t)(rest + 3)),
        LOAD(nr, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, absent, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    };
    add(text, head, COUNT_OF(head));
    for (const struct observed_call *row = observed_calls; row->number >= 0; row++)
        if (observer_watches(plan, row))
            add(text,
                &(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)row->number,
                                              count--, 0),
                1);
    add(text, &(struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, OWN_CODE_STEPS + 1), 1);
    pass_over_own_calls(text, 1);
    add(text, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF), 1);
}

static __attribute__((noinline)) int load_observed(const struct plan *plan, struct sock_fprog plain)
{
    struct program_text text = {0};
    add_observation(&text, plan, plain.filter[ARCHITECTURE_TEST].k);
    if (text.count + plain.len > BPF_MAXINSNS)
        return -E2BIG;
    add(&text, plain.filter, plain.len);
    return filter_load((struct sock_fprog){text.count, text.steps});
}

int observer_load_filter(const struct plan *plan)
{
    struct sock_fprog plain = plain_program(plan);
    return observer_is_wanted(plan) ? load_observed(plan, plain) : filter_load(plain);
}
