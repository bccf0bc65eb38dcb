# Builds every target package with unwind tables, which C code on 32-bit ARM otherwise lacks.
#
#   INHERIT += "nanobee_unwind_tables"

TARGET_CFLAGS:append:class-target = " -funwind-tables -fasynchronous-unwind-tables"
