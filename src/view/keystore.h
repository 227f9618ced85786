/* Java's trust store, which reads neither PEM files nor variables. */
#pragma once

#include "base/buffer.h"

/* Is this a store in the JKS format, to which keystore_make can add? */
bool keystore_is_jks(const struct buffer *file);

/* Appends a JKS store with the entries of `base`, which may be NULL, and the certificates in `pem`.
 */
void keystore_make(struct buffer *out, const struct buffer *base, const char *pem);
