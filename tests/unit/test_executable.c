#include "scratch.h"

#include <elf.h>

#include "host/executable.h"

#define LOADER "/lib/ld.so"

struct image {
    Elf64_Ehdr file;
    Elf64_Phdr segments[2];
    char text[2 * PATH_MAX];
};

static struct image dynamic_program(void)
{
    return (struct image){
        .file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                 .e_phoff = offsetof(struct image, segments),
                 .e_phnum = 2},
        .segments = {{.p_type = PT_PHDR},
                     {.p_type = PT_INTERP,
                      .p_offset = offsetof(struct image, text),
                      .p_filesz = sizeof LOADER}},
        .text = LOADER,
    };
}

/* From a block of just that size, so that ASan sees any overrun. */
static struct interpreter_of parse(const void *bytes, size_t length)
{
    struct interpreter_of found;
    auto_free char *copy = malloc(length ? length : 1);
    assert_non_null(copy);
    executable_parse(&found, memcpy(copy, bytes, length), length);
    return found;
}

static void check_script(const char *text, const char *interpreter)
{
    struct interpreter_of found = parse(text, strlen(text));
    assert_int_equal(found.kind, interpreter[0] ? INTERPRETER_SCRIPT : INTERPRETER_NONE);
    assert_string_equal(found.path, interpreter);
}

TEST(a_script_names_its_interpreter_in_its_first_word)
{
    check_script("#!/bin/sh", "/bin/sh");
    check_script("#!/bin/sh\necho", "/bin/sh");
    check_script("#! \t/usr/bin/env python3\n", "/usr/bin/env");
    check_script("#!tool\t-x\n", "tool");
    check_script("#!/bin/sh\r\n", "/bin/sh\r"); /* as the kernel reads it */
}

TEST(other_text_names_none)
{
    static const char *const texts[] = {"", "#", "#!", "#! \n/bin/sh", " #!/bin/sh", "\177ELF"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        check_script(texts[i], "");
}

TEST(a_dynamic_program_names_its_loader)
{
    struct image image = dynamic_program();
    struct interpreter_of found = parse(&image, sizeof image);
    assert_int_equal(found.kind, INTERPRETER_LOADER);
    assert_string_equal(found.path, LOADER);
    image.segments[1].p_type = PT_LOAD;
    assert_int_equal(parse(&image, sizeof image).kind, INTERPRETER_NONE);
}

TEST(a_program_that_is_cut_short_names_none)
{
    struct image image = dynamic_program();
    for (size_t length = 0; length <= offsetof(struct image, text); length++)
        assert_int_equal(parse(&image, length).kind, INTERPRETER_NONE);
}

TEST(offsets_and_sizes_are_not_believed)
{
    static const uint64_t far[] = {sizeof(struct image), INT64_MAX, UINT64_MAX - 55, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(far); i++) {
        struct image image = dynamic_program();
        image.file.e_phoff = far[i];
        assert_int_equal(parse(&image, sizeof image).kind, INTERPRETER_NONE);
        image = dynamic_program();
        image.segments[1].p_offset = far[i];
        assert_int_equal(parse(&image, sizeof image).kind, INTERPRETER_NONE);
        image = dynamic_program();
        image.segments[1].p_filesz = far[i];
        memset(image.text, 'x', sizeof image.text);
        struct interpreter_of found = parse(&image, sizeof image);
        assert_int_equal(strlen(found.path), PATH_MAX - 1);
    }
}

static int kind_of(const char *name)
{
    char path[PATH_MAX];
    struct interpreter_of found;
    path_join(path, scratch_path, name);
    executable_read(&found, path);
    return (int)found.kind;
}

TEST(only_a_regular_file_is_read)
{
    assert_int_equal(create_file(scratch, "script", "#!/bin/sh", 9, 0700), 0);
    assert_int_equal(create_file(scratch, "closed", "#!/bin/sh", 9, 0100), 0);
    assert_int_equal(mkfifoat(scratch, "fifo", 0700), 0);
    assert_int_equal(kind_of("script"), INTERPRETER_SCRIPT);
    static const char *const others[] = {"closed", "fifo", "missing", "."};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_int_equal(kind_of(others[i]), INTERPRETER_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_script_names_its_interpreter_in_its_first_word),
        cmocka_unit_test(other_text_names_none),
        cmocka_unit_test(a_dynamic_program_names_its_loader),
        cmocka_unit_test(a_program_that_is_cut_short_names_none),
        cmocka_unit_test(offsets_and_sizes_are_not_believed),
        SCRATCH_TEST(only_a_regular_file_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
