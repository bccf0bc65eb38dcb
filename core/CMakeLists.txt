# One library for each folder, from the bottom up.
function(module name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.c)
  add_library(nb_${name} STATIC ${sources})
  target_include_directories(nb_${name} PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(nb_${name} PUBLIC ${ARGN})
endfunction()

module(base lib::z)
module(os nb_base Threads::Threads)

module(elf nb_os lib::elf lib::mbedcrypto)
module(profile nb_base Threads::Threads)

module(process nb_elf)
module(symbols nb_elf nb_profile $<TARGET_NAME_IF_EXISTS:lib::iberty>)
module(unwind nb_elf nb_profile)

module(otlp nb_profile lib::nanopb)
nanobee_add_proto(nb_otlp otlp)
module(render nb_profile nb_os)
nanobee_embed(nb_render nb_flame_css "${CMAKE_CURRENT_SOURCE_DIR}/render/flame.css")
nanobee_embed(nb_render nb_flame_js "${CMAKE_CURRENT_SOURCE_DIR}/render/flame.js")
nanobee_embed_page(nb_render "${CMAKE_CURRENT_SOURCE_DIR}/render/page")
module(symbfile nb_symbols lib::nanopb lib::zstd)
module(symdb nb_profile nb_os lib::z lib::zstd)
module(transport nb_os lib::zstd $<TARGET_NAME_IF_EXISTS:lib::mbedtls>)

module(export nb_otlp nb_symbfile nb_symdb nb_transport nb_os)
module(sampler nb_process nb_symbols nb_unwind lib::bpf)
target_include_directories(nb_sampler PUBLIC "${PROJECT_SOURCE_DIR}/bpf")
nanobee_embed_bpf(nb_sampler bpf sampler)
nanobee_embed_bpf(nb_sampler bpf namer)
module(tui nb_render)
module(web nb_render nb_symbfile nb_symdb nb_transport)

module(agent nb_export nb_sampler nb_tui nb_web nb_symbols nb_unwind)
set_property(SOURCE agent/check.c PROPERTY COMPILE_DEFINITIONS "NB_FEATURES=\"${chosen_features}\"")

if(NANOBEE_SYMBOL_SERVER)
  module(server nb_symbfile lib::dw lib::lzma lib::jansson lib::microhttpd)
endif()

# What runs for every frame or symbol is built for speed, even where the rest is built for size.
set_property(SOURCE agent/collector.c base/cursor.c base/table.c elf/blocks.c profile/profile.c
  profile/window.c symbols/names.c symbols/symbol.c symbols/symtab.c unwind/cfi.c unwind/rules.c
  unwind/search.c unwind/unwind.c
  APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:MinSizeRel>:-O2>)
