#include "base/random.h"

#include <sys/random.h>

#include "base/scope.h"

int random_word(char *word, size_t length)
{
    static const char alphabet[] = "0123456789abcdefghjkmnpqrstvwxyz";
    for (size_t have = 0; have < length;) {
        ssize_t more = TEMP_FAILURE_RETRY(getrandom(word + have, length - have, 0));
        if (more < 0) {
            word[0] = '\0';
            return negative_errno();
        }
        have += (size_t)more;
    }
    for (size_t i = 0; i < length; i++)
        word[i] = alphabet[(unsigned char)word[i] % (sizeof alphabet - 1)];
    word[length] = '\0';
    return 0;
}
