/* The kernel's announcements of CPUs that come and go. It makes none for a suspend. */
#pragma once

#include "base/base.h"

/* A descriptor that is readable when some device has changed; or -1. */
int nb_hotplug_open(void);

/* The next CPU that has gone offline or come online. False when no announcement is waiting. */
NB_MUST_CHECK bool nb_hotplug_next(int fd, uint32_t *cpu);
