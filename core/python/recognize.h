/* Tells whether an ELF file is CPython, and which version, from its symbols. */
#pragma once

#include "unwind/interpreter.h"

/* As in struct nb_interpreter. It leaves runtime->interpreter alone. */
bool nb_python_recognize(const struct nb_elf *elf, const char *file_name,
                         struct nb_runtime *runtime);
