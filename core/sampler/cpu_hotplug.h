/* Reads the kernel's uevents for CPUs that go offline or come online. A suspend sends none. */
#pragma once

#include "base/base.h"

/* Returns a socket that is readable when any device has changed; or -1. The caller closes it. */
int nb_hotplug_open(void);

/* Stores the next CPU that has gone offline or come online. False when no uevent is waiting. */
NB_MUST_CHECK bool nb_hotplug_next(int fd, uint32_t *cpu);
