# One library for each module, from the bottom up.
function(module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  add_library(nb_${name} STATIC ${sources})
  target_include_directories(nb_${name} PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(nb_${name} PUBLIC ${ARGN})
endfunction()

module(base lib::nanopb)
module(os nb_base Threads::Threads)

module(compress nb_base lib::z lib::zstd)
module(elf nb_os lib::mbedcrypto)
module(profile nb_base)

module(calltree nb_profile Threads::Threads)
module(process nb_elf)
module(symbolize nb_calltree nb_compress nb_elf lib::z $<TARGET_NAME_IF_EXISTS:lib::iberty>)
module(unwind nb_compress nb_elf nb_profile)
target_include_directories(nb_unwind PUBLIC "${PROJECT_SOURCE_DIR}/bpf")
module(python nb_unwind)

module(net nb_compress nb_os $<TARGET_NAME_IF_EXISTS:lib::mbedtls>)
module(symbfile nb_compress nb_symbolize)
module(render nb_calltree nb_compress nb_os)
nanobee_embed(nb_render nb_flame_css "${CMAKE_CURRENT_SOURCE_DIR}/render/flame.css")
nanobee_embed(nb_render nb_flame_js "${CMAKE_CURRENT_SOURCE_DIR}/render/flame.js")
nanobee_embed_page(nb_render "${CMAKE_CURRENT_SOURCE_DIR}/render/page")
module(symdb nb_compress nb_os nb_profile)
module(incident nb_render nb_symdb)
module(otlp nb_incident nb_profile)
nanobee_add_proto(nb_otlp otlp)
module(probes nb_process nb_symbolize nb_unwind)
module(sampler nb_probes nb_unwind lib::bpf lib::elf)
nanobee_embed_bpf(nb_sampler bpf sampler)
nanobee_embed_bpf(nb_sampler bpf ksym)

module(query nb_render nb_symdb)
module(control nb_os)
module(web nb_incident nb_net nb_query nb_symbfile)
module(tui nb_render)
module(upload nb_net nb_symbfile)
module(export nb_otlp nb_symdb nb_upload)
module(report nb_control nb_export nb_process nb_tui nb_unwind nb_web)
module(collect nb_python nb_report nb_sampler)

module(agent nb_collect)

# What runs for every frame or symbol is built for speed, even where the rest is built for size.
set_property(SOURCE base/cursor.c base/hash_table.c base/string_set.c base/text.c base/writer.c
  collect/stack_builder.c elf/block_cache.c sampler/bpf_unwind_rules.c symdb/dedup.c
  profile/profile.c profile/window.c symbolize/list_elf_functions.c symbolize/symbol_lookup.c
  symbolize/symbolizer.c unwind/cfi.c unwind/fde_index.c unwind/rule_cache.c unwind/unwind.c
  collect/mixed_stack.c python/python.c unwind/step.c unwind/unwinding.c
  unwind/analysis/code_reader.c unwind/analysis/emulate.c unwind/analysis/prologue.c
  calltree/call_tree.c calltree/walk.c symdb/loader.c symdb/format/symbol_coder.c
  APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:MinSizeRel>:-O2>)
