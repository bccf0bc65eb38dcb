/* What the collector needs from the support for an interpreter, such as core/python.
 *
 * A BPF program sends the interpreter's frames at the moment of the sample, with their names. The
 * support tells the program where to look, and decodes what it sends. All that it reads is
 * untrusted. The caller owns all memory. */
#pragma once

#include "elf/elf.h"
#include "profile/frame.h"
#include "python_shared.h"

/* One interpreter's binary. The addresses are ELF virtual addresses, until they are relocated. */
struct nb_runtime {
    const struct nb_interpreter *interpreter;
    char version[8];
    const char *problem; /* why its frames cannot be read; or NULL */

    /* The native function that runs the interpreter's frames. */
    uint64_t loop_address;
    uint32_t loop_size;
    bool calls_loop_for_each_frame; /* otherwise some frames have a `native_address` */

    union {
        struct nb_python_process python;
    } for_kernel;
};

struct nb_interpreted_frame {
    char name[NB_NAME_SIZE], path[NB_NAME_SIZE]; /* UTF-8, but not yet printable */
    bool is_hidden;                              /* it is the interpreter's own, and is not shown */
    /* For the outermost frame of a call of the loop: an address in that call's native frame. */
    uint64_t native_address;
    uint64_t key;         /* in one process, the same for the frames of one function */
    uint32_t instruction; /* the same for those of them that are at the same place in it */
    bool has_names;       /* false if the BPF program could not read them */
};

struct nb_interpreter {
    const char *name;
    const char
        *file_name_part; /* a file with this in its name is inspected as soon as it is mapped */
    enum nb_frame_kind kind;

    /* Returns whether the file is this interpreter's binary, even if there is a `problem`. */
    bool (*recognize)(const struct nb_elf *elf, const char *file_name, struct nb_runtime *runtime);

    /* Adds the difference between addresses in a process and those in the file to `for_kernel`. */
    void (*relocate)(struct nb_runtime *runtime, uint64_t bias);

    bool (*read_frame)(struct nb_cursor record, struct nb_interpreted_frame *frame);

    /* A BPF program cannot read a page that is paged out or, on many ARM CPUs, one that has not
     * been touched since a fork. Names on such a page are read from the process's memory as it is
     * now. */
    bool (*find_names)(const struct nb_runtime *runtime, struct nb_cursor record,
                       struct nb_source memory, struct nb_interpreted_frame *frame);

    /* Looks up a frame's line in the process's memory as it is now. Returns 0 if it is unknown. */
    uint32_t (*find_line)(const struct nb_runtime *runtime, struct nb_cursor record,
                          struct nb_source memory);
};
