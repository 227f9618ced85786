/* Judges the head of a server's reply, and writes what the sandbox is to get. */
#pragma once

#include "gateway/request.h"

enum {
    STATUS_SWITCHING = 101
};

/* Returns false after refusing or failing the session. */
bool reply_judge(struct session *session, const struct http_head *head,
                 const struct passage *passage);

void reply_write(struct session *session, const struct http_head *head,
                 const struct passage *passage);
