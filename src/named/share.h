/* Turns a sandbox's files into bases that a snapshot or a fork can stand on. */
#pragma once

#include "named/named.h"

/* The caller has the gate, and holds garbage off. Call foundation_free either way. */
int share_files(struct named *named, struct foundation *shared, struct error *error);
