#include "interpreter/language.h"

#include <string.h>

#include "drivers.h"

const struct language languages[] = {
    {"python", (char *const[]){(char[]){"python3"}, (char[]){"-"}, NULL}, driver_py},
    {"javascript", (char *const[]){(char[]){"node"}, (char[]){"-"}, NULL}, driver_js},
    {"bash", (char *const[]){(char[]){"bash"}, (char[]){"-s"}, NULL}, driver_bash},
};

const char *const language_names[] = {"python", "javascript", "bash", NULL};

const struct language *language_named(const char *name, struct error *error)
{
    for (size_t i = 0; i < LANGUAGE_COUNT; i++)
        if (strcmp(name, languages[i].name) == 0)
            return &languages[i];
    refuse(error, "'%.64s' is not a language of eval; use python, javascript or bash", name);
    return NULL;
}
