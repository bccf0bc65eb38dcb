#include "process/process_memory.h"

#include <sys/uio.h>

size_t nb_process_memory_read(uint32_t pid, uint64_t address, void *buffer, size_t size)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const struct iovec remote = {(void *)(uintptr_t)address, size};
    const ssize_t got =
        process_vm_readv((pid_t)pid, &(struct iovec){buffer, size}, 1, &remote, 1, 0);
    return (size_t)NB_MAX(got, 0);
}
