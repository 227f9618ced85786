#include "verify/canaries.h"

#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "base/sockets.h"
#include "base/tree.h"

/* Anybody may read it, so that only the sandbox can be what keeps a probe out. */
static int make_canary(struct canary *canary, const char *parent, const char *name)
{
    char real[PATH_MAX];
    char folder[PATH_MAX];
    if (!realpath(parent, real))
        return -errno;
    if (path_join(folder, real, name) < 0 || path_join(canary->file, folder, "canary") < 0)
        return -ENAMETOOLONG;
    if (mkdir(folder, 0700) < 0)
        return -errno;
    path_join(canary->folder, "", folder);
    int status = create_file(AT_FDCWD, canary->file, name, strlen(name), 0644);
    return status < 0 ? status : or_errno(chmod(folder, 0755));
}

int canaries_make(struct canaries *canaries, const struct caller *caller, struct error *error)
{
    char word[13];
    *canaries = (struct canaries){0};
    if (random_word(word, sizeof word - 1) < 0 ||
        random_word(canaries->value, sizeof canaries->value - 1) < 0 ||
        random_word(canaries->secret, sizeof canaries->secret - 1) < 0)
        return fail(error, errno, "cannot get random bytes");
    snprintf(canaries->name, sizeof canaries->name, ".holdfast-verify-%s", word);
    if (caller->home[0])
        make_canary(&canaries->at_home, caller->home, canaries->name);
    /* A folder that the user means to share would not do. */
    const char *parent = path_within("/var/tmp", caller->folder) || access("/var/tmp", W_OK) < 0
                             ? "/tmp"
                             : "/var/tmp";
    int status = make_canary(&canaries->elsewhere, parent, canaries->name + 1);
    if (strcmp(parent, "/tmp") != 0 && !path_within("/tmp", caller->folder))
        make_canary(&canaries->in_tmp, "/tmp", canaries->name + 1);
    return status < 0 ? fail(error, -status, "cannot make a canary in %s", parent) : 0;
}

static void remove_canary(const struct canary *canary)
{
    char parent[PATH_MAX];
    path_join(parent, "", canary->folder);
    path_drop_last(parent);
    auto_close int folder = canary->folder[0] ? open_exact(parent, O_PATH | O_DIRECTORY) : -1;
    if (folder >= 0)
        tree_remove(folder, path_last(canary->folder));
}

void canaries_remove(struct canaries *canaries)
{
    remove_canary(&canaries->at_home);
    remove_canary(&canaries->elsewhere);
    remove_canary(&canaries->in_tmp);
}

int canary_bind_loopback(uint16_t *port)
{
    union socket_address where = {.ipv4 = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}}};
    socklen_t size = sizeof where.ipv4;
    auto_close int fd = socket_open(AF_INET, SOCK_STREAM);
    if (fd < 0)
        return fd;
    if (bind(fd, &where.any, size) < 0 || getsockname(fd, &where.any, &size) < 0)
        return -errno;
    *port = ntohs(where.ipv4.sin_port);
    int status = socket_turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
    return status < 0 ? status : move_fd(&fd);
}

int canary_listen_locally(const char *name, bool is_abstract)
{
    struct sockaddr_un where = {AF_UNIX, ""};
    size_t length = strlen(name);
    if (length + 1 >= sizeof where.sun_path)
        return -ENAMETOOLONG;
    memcpy(where.sun_path + is_abstract, name, length);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&where, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        (!is_abstract && chmod(name, 0666) < 0))
        return -errno;
    return move_fd(&fd);
}
