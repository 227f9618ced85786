#include "unit.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "workspace/manifest.h"

#define auto_manifest __attribute__((cleanup(manifest_free)))

#define FLAGS "'implied':false,'raced':false,'base':[0,false,0,0,0]"

/* With ' for ", to be readable. */
static const char sample[] =
    "{'version':1,'id':'k3v9','project':'/p','started_ns':5,'ended_ns':6,"
    "'roots':[{'path':'/p','hidden':['z','.env']},{'path':'/git','hidden':[]}],"
    "'guarded':['/p/policy'],'lines':4,'changes':3}\n"
    "{'root':0,'path':'d','old_mode':0,'new_mode':16877,"
    "'implied':true,'raced':false,'base':[0,false,0,0,0]}\n"
    "{'root':0,'path':'d/file','old_mode':33152,'new_mode':33188,"
    "'implied':false,'raced':true,'base':[33152,true,7,8,9],"
    "'extents':[[0,4,0],[10,5,4]],'size':20,'modified':[30,40],'inode':50}\n"
    "{'root':0,'path':'link','old_mode':0,'new_mode':41471," FLAGS ",'target':'../%25%FF'}\n"
    "{'root':1,'path':'HEAD','old_mode':33188,'new_mode':0," FLAGS "}\n";

static struct error error;

static void append_json(struct buffer *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        buffer_append(out, text[i] == '\'' ? "\"" : &text[i], 1);
}

static int parse_start(struct manifest *manifest, size_t length, bool only_header)
{
    *manifest = (struct manifest){0};
    append_json(&manifest->text, sample, length);
    return manifest_parse(manifest, only_header, &error);
}

/* Parses the sample with the first `old` in it replaced by `new`, which is taken as it is. */
static int parse_with(struct manifest *manifest, const char *old, const char *new)
{
    const char *at = strstr(sample, old);
    assert_non_null(at);
    *manifest = (struct manifest){0};
    append_json(&manifest->text, sample, (size_t)(at - sample));
    buffer_append_text(&manifest->text, new);
    append_json(&manifest->text, at + strlen(old), strlen(at + strlen(old)));
    return manifest_parse(manifest, false, &error);
}

static void assert_damaged(const char *old, const char *new, const char *place)
{
    auto_manifest struct manifest manifest;
    if (parse_with(&manifest, old, new) != -EBADMSG)
        fail_msg("%s was accepted in the place of %s", new, old);
    assert_contains(error.message, place);
}

TEST(every_field_is_read)
{
    auto_manifest struct manifest manifest;
    assert_int_equal(parse_start(&manifest, strlen(sample), false), 0);
    assert_string_equal(manifest.id, "k3v9");
    assert_string_equal(manifest.project, "/p");
    assert_true(manifest.started_ns == 5 && manifest.ended_ns == 6);
    assert_true(manifest.count == 4 && manifest.listed_count == 3 && manifest.root_count == 2);
    assert_string_equal(manifest.roots[0].hidden.items[0], ".env");
    assert_string_equal(manifest.guarded.items[0], "/p/policy");
    assert_true(manifest.changes[0].implied);
    const struct kept_change *file = &manifest.changes[1];
    assert_true(file->old_mode == (S_IFREG | 0600) && file->new_mode == (S_IFREG | 0644));
    assert_true(file->raced && !file->implied && file->base.has_other_names);
    assert_true(file->base.size == 7 && file->base.modified_ns == 8 && file->base.changed_ns == 9);
    assert_true(file->size == 20 && file->inode == 50);
    assert_true(file->modified.tv_sec == 30 && file->modified.tv_nsec == 40);
    assert_int_equal(file->extent_count, 2);
    assert_memory_equal(&file->extents[1], (&(struct extent){10, 5, 4}), sizeof(struct extent));
    assert_string_equal(manifest.changes[2].target, "../%\xff");
    assert_int_equal(manifest_find(&manifest, 0, "d/file"), 1);
    assert_int_equal(manifest_find(&manifest, 1, "HEAD"), 3);
    assert_int_equal(manifest_find(&manifest, 0, "HEAD"), -1);
}

TEST(a_bad_header_is_refused)
{
    static const char *const edits[][2] = {
        {"1,'id'", "0,\"id\""},
        {"'k3v9'", "7"},
        {"'/p'", "\"\""},
        {"5,", "-5,"},
        {"6,", "-6,"},
        {"3}", "-3}"},
        {"'/git'", "\"relative\""},
        {"'.env'", "null"},
        {"['/p/policy']", "\"x\""},
        {"'roots':[", "\"roots\":[],\"other\":["},
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++)
        assert_damaged(edits[i][0], edits[i][1], "line 1 ");
    auto_buffer struct buffer roots = {0};
    buffer_append_text(&roots, "\"roots\":[");
    for (int count = 2; count <= MANIFEST_ROOTS_MAX; count++)
        buffer_append_text(&roots, "{\"path\":\"/\",\"hidden\":[]},");
    assert_damaged("'roots':[", roots.data, "line 1 ");
}

TEST(a_newer_version_is_told_from_damage)
{
    auto_manifest struct manifest manifest;
    assert_int_equal(parse_with(&manifest, "1,'id':'k3v9'", "2"), -EINVAL);
    assert_contains(error.message, "a newer holdfast");
}

TEST(no_path_leaves_its_root)
{
    static const char *const paths[] = {
        "",   "/",      "/etc",   "..",  ".",     "../x",     "x/..", "x/../y", "x/./y", "x//y",
        "x/", "%2E%2E", "x%2F..", "%00", "x%00y", "x\\u0000", "x%",   "x%4",    "x%zz",
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        char quoted[32];
        snprintf(quoted, sizeof quoted, "\"%s\"", paths[i]);
        assert_damaged("'HEAD'", quoted, "line 5 ");
    }
    auto_manifest struct manifest manifest;
    assert_int_equal(parse_with(&manifest, "HEAD", ".../..a/.b"), 0);
}

TEST(names_and_paths_have_the_kernels_bounds)
{
    char path[PATH_MAX + 1] = {0};
    memset(path, 'x', NAME_MAX + 1);
    assert_damaged("HEAD", path, "line 5 ");
    for (size_t i = 0; i < PATH_MAX; i++)
        path[i] = i % (NAME_MAX + 1) == 1 ? '/' : 'x';
    assert_damaged("HEAD", path, "line 5 ");
    path[PATH_MAX - 1] = '\0';
    auto_manifest struct manifest manifest;
    assert_int_equal(parse_with(&manifest, "HEAD", path), 0);
}

TEST(a_bad_change_is_refused)
{
    static const char *const edits[][2] = {
        {"33188", "35309"}, /* setuid */
        {"33188", "8612"},  /* a device */
        {"33188", "420"},   /* no type */
        {"33188", "41471"}, /* a link with no target */
        {"33188", "-1"},
        {"d/file", "c"},
        {"d/file", "d"},
        {"0,'path':'d/file'", "2,\"path\":\"d/file\""},
        {"0,'path':'d/file'", "-1,\"path\":\"d/file\""},
        {"20,", "14,"},
        {"20,", "-1,"},
        {"40]", "1000000000]"},
        {"40]", "-1]"},
        {"[10,5,4]", "[3,5,4]"},
        {"[10,5,4]", "[10,0,4]"},
        {"[10,5,4]", "[10,5,-1]"},
        {"[10,5,4]", "[10,5]"},
        {"[10,5,4]", "[10,9223372036854775807,4]"},
        {"[10,5,4]", "[10,5,9223372036854775807]"},
        {"[[0,4,0],[10,5,4]]", "0"},
        {",7,8,9]", "]"},
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++)
        assert_damaged(edits[i][0], edits[i][1], "line 3 ");
    assert_damaged("4,'changes'", "5,\"changes\"", "not whole");
}

TEST(a_manifest_that_was_cut_is_never_taken_for_whole)
{
    size_t header = strcspn(sample, "\n");
    for (size_t length = 0; length < strlen(sample) - 1; length++) {
        auto_manifest struct manifest whole, start;
        assert_int_equal(parse_start(&whole, length, false), -EBADMSG);
        assert_int_equal(parse_start(&start, length, true), length < header ? -EBADMSG : 0);
    }
}

TEST(any_bytes_survive_as_a_path)
{
    static const char alphabet[] = "a%41\"\\\n\x01 \xc3\xa9\xe2\x80\xed\xa0\xf0\xff";
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        char path[16] = {0};
        for (uint64_t left = 1 + random_below(&seed, sizeof path - 1); left > 0; left--)
            path[left - 1] = alphabet[random_below(&seed, sizeof alphabet - 1)];
        json_auto_t *encoded = manifest_encode_path(path);
        auto_free char *text = json_dumps(encoded, JSON_ENCODE_ANY);
        assert_non_null(text);
        auto_manifest struct manifest manifest;
        assert_int_equal(parse_with(&manifest, "'HEAD'", text), 0);
        assert_int_equal(manifest_find(&manifest, 1, path), 3);
    }
}

TEST(a_rewrite_keeps_just_what_stays)
{
    char path[] = "/tmp/holdfast-manifest.XXXXXX";
    assert_non_null(mkdtemp(path));
    auto_close int folder = open(path, O_PATH | O_CLOEXEC);
    auto_manifest struct manifest old;
    assert_int_equal(parse_start(&old, strlen(sample), false), 0);
    for (unsigned chosen = 0; chosen < 16; chosen++) {
        bool stays[] = {chosen & 1, chosen & 2, chosen & 4, chosen & 8};
        assert_int_equal(manifest_rewrite(&old, folder, stays), 0);
        auto_manifest struct manifest new;
        assert_int_equal(manifest_read(&new, folder, false, &error), 0);
        size_t count = 0;
        for (size_t i = 0; i < COUNT_OF(stays); i++)
            if (stays[i])
                assert_string_equal(new.changes[count++].line, old.changes[i].line);
        assert_int_equal(new.count, count);
        assert_int_equal(new.listed_count, count - stays[0]);
        assert_int_equal(new.started_ns, old.started_ns);
    }
    assert_int_equal(unlinkat(folder, MANIFEST_FILE, 0), 0);
    assert_int_equal(rmdir(path), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_is_read),
        cmocka_unit_test(a_bad_header_is_refused),
        cmocka_unit_test(a_newer_version_is_told_from_damage),
        cmocka_unit_test(no_path_leaves_its_root),
        cmocka_unit_test(names_and_paths_have_the_kernels_bounds),
        cmocka_unit_test(a_bad_change_is_refused),
        cmocka_unit_test(a_manifest_that_was_cut_is_never_taken_for_whole),
        cmocka_unit_test(any_bytes_survive_as_a_path),
        cmocka_unit_test(a_rewrite_keeps_just_what_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
