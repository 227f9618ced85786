#include "library/descriptors.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/io.h"

int descriptor_lift(int fd)
{
    if (fd < 0 || fd >= FIRST_PRIVATE_FD)
        return or_errno(fd);
    auto_close int low = fd;
    return or_errno(fcntl(low, F_DUPFD_CLOEXEC, FIRST_PRIVATE_FD));
}

int descriptor_of_bytes(const void *bytes, size_t length)
{
    /* Writing past this limit would kill the caller with SIGXFSZ. */
    struct rlimit file_size;
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && length > file_size.rlim_cur)
        return -EFBIG;
    auto_close int fd = descriptor_lift(memfd_create("holdfast", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    int status = fd < 0 ? fd : write_all(fd, bytes, length);
    if (status < 0)
        return status;
    /* So that nothing that comes to hold it can store data there. */
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0 ||
        lseek(fd, 0, SEEK_SET) < 0)
        return negative_errno();
    return move_fd(&fd);
}

int descriptor_pipe(int *reader, int *writer)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return negative_errno();
    *reader = descriptor_lift(ends[0]);
    *writer = descriptor_lift(ends[1]);
    if (*reader < 0 || *writer < 0)
        return *reader < 0 ? *reader : *writer;
    return or_errno(fcntl(*reader, F_SETFL, O_NONBLOCK));
}
