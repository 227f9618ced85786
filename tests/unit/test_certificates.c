#include "scratch.h"

#include <openssl/sha.h>

#include "host/certificates.h"
#include "view/keystore.h"

#define PEM(kind, body) "-----BEGIN " kind "-----\n" body "\n-----END " kind "-----\n"
#define CERTIFICATE(body) PEM("CERTIFICATE", body)

#define STORE(count) "\xfe\xed\xfe\xed\0\0\0\2\0\0\0" count
#define ENTRY(number, der) "\0\0\0\2\0\12holdfast-" number "\0\0\0\0\0\0\0\0\0\5X.509\0\0\0\3" der

TEST(only_whole_certificates_are_taken_from_a_file)
{
    static const char text[] = "A comment\n" PEM("PRIVATE KEY", "a2V5")
        CERTIFICATE("b25l") "-----BEGIN CERTIFICATE-----\nY3V0\n" PEM(
            "PRIVATE KEY",
            "a2V5") "-----BEGIN CERTIFICATE-----\nY3V0\n" CERTIFICATE("dHdv") "-----BEGIN "
                                                                              "CERTIFICATE-----"
                                                                              "\nY3V0";
    char path[PATH_MAX];
    auto_buffer struct buffer out = {0};
    path_join(path, scratch_path, "bundle");
    assert_int_equal(certificates_read(path, &out), -ENOENT);
    assert_int_equal(create_file(scratch, "bundle", text, strlen(text), 0600), 0);
    assert_int_equal(certificates_read(path, &out), 0);
    assert_string_equal(out.data, CERTIFICATE("b25l") CERTIFICATE("dHdv"));
}

static void assert_store(const struct buffer *store, const char *expected, size_t length)
{
    auto_buffer struct buffer summed = {0};
    uint8_t checksum[SHA_DIGEST_LENGTH];
    for (const char *letter = "changeit"; *letter; letter++)
        buffer_append(&summed, (char[]){0, *letter}, 2);
    buffer_append_text(&summed, "Mighty Aphrodite");
    buffer_append(&summed, expected, length);
    SHA1((uint8_t *)summed.data, summed.length, checksum);
    assert_true(keystore_is_jks(store));
    assert_int_equal(store->length, length + sizeof checksum);
    assert_memory_equal(store->data, expected, length);
    assert_memory_equal(store->data + length, checksum, sizeof checksum);
}

TEST(a_new_store_has_each_certificate_that_can_be_decoded)
{
    static const char expected[] = STORE("\2") ENTRY("0", "one") ENTRY("1", "two");
    auto_buffer struct buffer store = {0};
    keystore_make(&store, NULL, CERTIFICATE("b25l") CERTIFICATE("!") CERTIFICATE("dH\r\ndv"));
    assert_store(&store, expected, sizeof expected - 1);
}

TEST(a_store_keeps_the_entries_of_its_base)
{
    static const char old[] = STORE("\1") ENTRY("x", "old") "twenty bytes of hash";
    static const char expected[] = STORE("\2") ENTRY("x", "old") ENTRY("0", "one");
    auto_buffer struct buffer base = {0};
    auto_buffer struct buffer store = {0};
    buffer_append(&base, old, sizeof old - 1);
    keystore_make(&store, &base, CERTIFICATE("b25l"));
    assert_store(&store, expected, sizeof expected - 1);
}

TEST(other_files_are_no_base)
{
    auto_buffer struct buffer file = {0};
    assert_false(keystore_is_jks(&file));
    keystore_make(&file, NULL, "");
    assert_true(keystore_is_jks(&file));
    assert_false(keystore_is_jks(&(struct buffer){.data = file.data, .length = file.length - 1}));
    file.data[0] = '0'; /* as PKCS #12 starts */
    assert_false(keystore_is_jks(&file));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(only_whole_certificates_are_taken_from_a_file),
        cmocka_unit_test(a_new_store_has_each_certificate_that_can_be_decoded),
        cmocka_unit_test(a_store_keeps_the_entries_of_its_base),
        cmocka_unit_test(other_files_are_no_base),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
