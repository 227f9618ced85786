#include "host/executable.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/path.h"

enum {
    SCRIPT_LINE_BYTES_MAX = 256
};

static void parse_script(struct interpreter_of *found, const char *head, size_t length)
{
    char line[SCRIPT_LINE_BYTES_MAX + 1] = "";
    memcpy(line, head, smaller(length, SCRIPT_LINE_BYTES_MAX));
    const char *start = line + 2 + strspn(line + 2, " \t");
    path_format(found->path, "%.*s", (int)strcspn(start, " \t\n"), start);
    found->kind = found->path[0] ? INTERPRETER_SCRIPT : INTERPRETER_NONE;
}

static void parse_elf(struct interpreter_of *found, const char *head, size_t length)
{
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    memcpy(&file, head, sizeof file);
    for (size_t i = 0; file.e_phoff <= length && i < file.e_phnum &&
                       (i + 1) * sizeof segment <= length - file.e_phoff;
         i++) {
        memcpy(&segment, head + file.e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type != PT_INTERP || segment.p_offset >= length)
            continue;
        size_t size = smaller(smaller(segment.p_filesz, length - segment.p_offset), PATH_MAX - 1);
        memcpy(found->path, head + segment.p_offset, size);
        found->path[size] = '\0';
        found->kind = found->path[0] ? INTERPRETER_LOADER : INTERPRETER_NONE;
        return;
    }
}

void executable_parse(struct interpreter_of *found, const char *head, size_t length)
{
    found->kind = INTERPRETER_NONE;
    found->path[0] = '\0';
    if (length >= 2 && head[0] == '#' && head[1] == '!')
        parse_script(found, head, length);
    else if (length >= sizeof(Elf64_Ehdr) && memcmp(head, ELFMAG, SELFMAG) == 0 &&
             head[EI_CLASS] == ELFCLASS64)
        parse_elf(found, head, length);
}

void executable_read(struct interpreter_of *found, const char *path)
{
    char head[EXECUTABLE_HEAD_BYTES];
    struct stat info;
    bool is_file = stat(path, &info) == 0 && S_ISREG(info.st_mode);
    auto_close int fd = is_file ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    ssize_t length = fd < 0 ? 0 : pread(fd, head, sizeof head, 0);
    executable_parse(found, head, length < 0 ? 0 : (size_t)length);
}

bool is_loader_name(const char *name)
{
    return fnmatch("ld*.so*", name, 0) == 0;
}
