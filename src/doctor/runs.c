/* Checks that start real programs: holdfast itself, with a command that does nothing, and QEMU. */
#include <fcntl.h>
#include <jansson.h>
#include <string.h>

#include "doctor/checkup.h"
#include "doctor/output.h"
#include "host/programs.h"

#ifdef __aarch64__
#define QEMU "qemu-system-aarch64"
#define QEMU_PACKAGE "qemu-system-arm"
#else
#define QEMU "qemu-system-x86_64"
#define QEMU_PACKAGE "qemu-system-x86"
#endif

/* The result of a run with one more flag, or NULL. It goes in the audit record like any other. */
static json_t *run_with(const char *flag)
{
    char program[PATH_MAX];
    const char *arguments[] = {
        program, "run", "--json", "--task-id=doctor", "--workdir=none", flag, "--", "true", NULL,
    };
    auto_buffer struct buffer text = {0};
    if (own_program_find(program) < 0 || output_of((char *const *)arguments, &text) < 0)
        return NULL;
    return json_loads(buffer_text(&text), 0, NULL);
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* NULL if the run went well. */
static const char *trouble_of(const json_t *result)
{
    if (!result)
        return "holdfast could not run itself";
    if (strcmp(text_at(result, "status"), "completed") != 0)
        return text_at(result, "message");
    if (json_is_true(json_object_get(json_object_get(result, "network"), "gateway_lost")))
        return json_string_value(json_array_get(json_object_get(result, "notices"), 0));
    return NULL;
}

static bool check_isolation(struct checkup *checkup, const char *name, const char *flag)
{
    json_auto_t *result = run_with(flag);
    const char *trouble = trouble_of(result);
    checkup_add(checkup, name, trouble ? HEALTH_MISSING : HEALTH_OK, NULL, "%s",
                trouble ? trouble : "a command ran in it");
    return !trouble;
}

/* A request rule makes the gateway start, confine itself and make its CA. Nothing is sent. */
static void check_gateway(struct checkup *checkup)
{
    json_auto_t *result = run_with("--allow=GET doctor.test");
    const char *trouble = trouble_of(result);
    if (trouble)
        checkup_add(checkup, "gateway", HEALTH_MISSING, NULL, "%s", trouble);
    else if (strcmp(text_at(json_object_get(result, "enforced"), "network"), "gateway") == 0)
        checkup_add(checkup, "gateway", HEALTH_OK, NULL, "it starts, and catches every port");
    else
        checkup_add(checkup, "gateway", HEALTH_LIMITED,
                    "run `sudo modprobe -a nf_tables nft_tproxy`",
                    "without nftables, it catches only the ports that rules name");
}

/* On the file system of the current folder, since that is where root will want to write. */
static void check_id_maps(struct checkup *checkup)
{
    json_auto_t *result = run_with("--read=.:/input/folder");
    json_t *notice;
    size_t index;
    json_array_foreach(json_object_get(result, "notices"), index,
                       notice) if (strstr(json_string_value(notice), "idmapped"))
    {
        checkup_add(
            checkup, "idmap", HEALTH_LIMITED, "run holdfast as an ordinary user",
            "this folder has no idmapped mounts, so root's runs copy it and cannot write it");
        return;
    }
    if (!trouble_of(result))
        checkup_add(checkup, "idmap", HEALTH_OK, NULL,
                    "root's command can use this folder as its own");
}

void checkup_add_runs(struct checkup *checkup)
{
    checkup->runs_containers = check_isolation(checkup, "container", "--isolation=container");
    check_isolation(checkup, "process", "--isolation=process");
    if (!checkup->runs_containers)
        return;
    check_gateway(checkup);
    if (geteuid() == 0)
        check_id_maps(checkup);
}

void checkup_add_qemu(struct checkup *checkup)
{
    static const char *const paths[] = {"/usr/local/bin/" QEMU, "/usr/bin/" QEMU};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        auto_buffer struct buffer text = {0};
        const char *arguments[] = {paths[i], "-accel", "help", NULL};
        if (output_of((char *const *)arguments, &text) < 0 || !strstr(buffer_text(&text), "tcg"))
            continue;
        auto_close int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
        checkup_add(checkup, "qemu", HEALTH_OK, NULL,
                    "%s, %s access to /dev/kvm. This version does not use it", paths[i],
                    kvm >= 0 ? "with" : "without");
        return;
    }
    checkup_add(checkup, "qemu", HEALTH_MISSING, "install " QEMU_PACKAGE,
                "there is no " QEMU ". This version does not use it");
}
