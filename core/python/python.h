/* Names the frames of CPython 3.9 to 3.14. bpf/python.h walks the stacks. */
#pragma once

#include "unwind/interpreter.h"

extern const struct nb_interpreter nb_python;
