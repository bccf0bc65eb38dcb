/* Random numbers that differ from device to device. They are not for secrets, because these
 * functions never wait for entropy: a device that has just booted may have none. */
#pragma once

#include "base/base.h"

void nb_random_fill(void *bytes, size_t size);

/* Returns a number from 0 to `limit` - 1; or 0 if `limit` is 0. */
uint64_t nb_random_below(uint64_t limit);
