/* Reads another process's memory as it is now. */
#pragma once

#include "base/base.h"

/* Returns the bytes read. A read stops at the first page that is not mapped. */
size_t nb_process_memory_read(uint32_t pid, uint64_t address, void *buffer, size_t size);
