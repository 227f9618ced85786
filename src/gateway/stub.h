/*
 * The sandbox's name server. It looks nothing up: every name gets a made-up address, and is judged
 * when that is dialled, so that a refusal can name the port and answer in the client's protocol.
 * With no network, no name exists.
 */
#pragma once

#include "gateway/gateway.h"

/* Answers one question. Returns false if none was waiting. */
bool stub_answer(struct gateway *gateway, int fd);

/* At the end: counts the refused names that were asked for and never dialled. */
void stub_count_undialled(struct gateway *gateway);
