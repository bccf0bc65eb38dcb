/* Numbers that differ from device to device. They never wait for entropy, as one that has just
 * booted may have none, and so they are not for secrets. */
#pragma once

#include "base/base.h"

void nb_random_fill(void *bytes, size_t size);

/* From 0 up to `limit`, but never that. */
uint64_t nb_random_below(uint64_t limit);
