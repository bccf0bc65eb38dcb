/* The BPF programs are the same for every architecture, so they take the kernel's generic types. A
 * sysroot's own asm/ may need macros of its C compiler, as Yocto's does for aarch64. */
#include <asm-generic/types.h>
