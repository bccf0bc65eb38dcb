# The files that the unit tests read. They are made in the folder `samples`.

# Files for the readers to read: one program, linked in different ways.
set(source "${PROJECT_SOURCE_DIR}/tests/e2e/programs/shapes.c")
add_custom_command(OUTPUT dynamic static sectionless
  COMMAND gcc -O2 -D_GNU_SOURCE -rdynamic "${source}" -o dynamic
  COMMAND gcc -O2 -D_GNU_SOURCE -static "${source}" -o static
  COMMAND "${BPF_STRIP}" --strip-sections dynamic -o sectionless
  DEPENDS "${source}")
add_custom_target(samples DEPENDS dynamic static sectionless)

# The other architectures: graph.c, built in each way that a device's programs are, and recorded.
file(MAKE_DIRECTORY "${samples}/recordings")
function(record name arch)
  set(program "${samples}/recordings/${name}")
  set(sources "${PROJECT_SOURCE_DIR}/tests/e2e/programs/graph.c" "${CMAKE_CURRENT_SOURCE_DIR}/unwind/bare.c")
  set(recorder "${CMAKE_CURRENT_SOURCE_DIR}/unwind/record.py")
  add_custom_command(OUTPUT "${program}.snapshots"
    COMMAND ${ARGN} -ffreestanding -nostdlib -static -fno-pie ${sources} -o "${program}"
    COMMAND python3 "${recorder}" ${arch} "${program}"
    DEPENDS ${sources} "${recorder}"
    VERBATIM)
  target_sources(samples PRIVATE "${program}.snapshots")
endfunction()

set(bare -fno-unwind-tables -fno-asynchronous-unwind-tables)
set(gcc arm-linux-gnueabihf-gcc)
set(clang clang -fuse-ld=lld --target=armv7a-linux-gnueabihf -I/usr/arm-linux-gnueabihf/include)
record(thumb-exidx arm ${gcc} -O2 -funwind-tables)
record(thumb-debug arm ${gcc} -O2 -g)
record(thumb-bare arm ${gcc} -O2)
record(thumb-small arm ${gcc} -Os)
record(thumb-unoptimised arm ${gcc} -O0)
# Without tables, clang does not keep a return address across a call that it knows never returns.
record(thumb-clang arm ${clang} -O2 -mthumb ${bare} -D_Noreturn=)
record(arm-exidx arm ${clang} -O2 -marm -funwind-tables)
record(arm-bare arm ${gcc} -O2 -marm)

set(gcc aarch64-linux-gnu-gcc)
set(clang clang -fuse-ld=lld --target=aarch64-linux-gnu -I/usr/aarch64-linux-gnu/include)
record(aarch64-signed aarch64 ${gcc} -O2 -mbranch-protection=standard)
record(aarch64-debug aarch64 ${clang} -O2 -g ${bare})
record(aarch64-bare aarch64 ${gcc} -O2 -fomit-frame-pointer ${bare})

set(gcc riscv64-linux-gnu-gcc -mno-relax)
record(riscv64-eh riscv64 ${gcc} -O2 -fasynchronous-unwind-tables)
record(riscv64-debug riscv64 ${gcc} -O2 -g ${bare})
record(riscv64-bare riscv64 ${gcc} -O2 ${bare})

# A larger body of Thumb code, whose .debug_frame says what the analysis should find.
file(GLOB_RECURSE corpus "${PROJECT_SOURCE_DIR}/core/unwind/*.c" "${PROJECT_SOURCE_DIR}/core/base/*.c")
list(FILTER corpus EXCLUDE REGEX "protobuf.c$") # it needs nanopb's headers
add_custom_command(OUTPUT thumb-corpus
  COMMAND arm-linux-gnueabihf-gcc -O2 -g1 -D_GNU_SOURCE -fstack-protector-strong -shared -fPIC
          "-I${PROJECT_SOURCE_DIR}/core" ${corpus} -o thumb-corpus)
target_sources(samples PRIVATE thumb-corpus)
