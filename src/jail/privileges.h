/* The last word on capabilities, for init and the gateway alike. */
#pragma once

#include "base/error.h"

/* Gives up every capability, and any that executing a program could bring. */
int privileges_drop(struct error *error);
