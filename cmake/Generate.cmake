# Sources that the build makes: embedded files, BPF programs and protobuf code.

# Links FILE into TARGET as the terminated array SYMBOL, whose end is SYMBOL_end.
function(nanobee_embed target symbol file)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c")
  configure_file("${PROJECT_SOURCE_DIR}/cmake/embed.c.in" "${source}" @ONLY)
  set_source_files_properties("${source}" PROPERTIES OBJECT_DEPENDS "${file}")
  target_sources(${target} PRIVATE "${source}")
endfunction()

# Puts FOLDER's style and scripts into its page.html, and embeds that, gzipped, as nb_page_gzip.
function(nanobee_embed_page target folder)
  set(page "${CMAKE_CURRENT_BINARY_DIR}/page.html")
  file(GLOB scripts CONFIGURE_DEPENDS "${folder}/*.js")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts} "${folder}/page.css")
  file(READ "${folder}/page.css" STYLE)
  foreach(script IN LISTS scripts)
    file(READ "${script}" text)
    string(APPEND SCRIPT "${text}")
  endforeach()
  configure_file("${folder}/page.html" "${page}" @ONLY)
  add_custom_command(OUTPUT "${page}.gz"
    COMMAND gzip -9n < "${page}" > "${page}.gz"
    DEPENDS "${page}"
    VERBATIM)
  nanobee_embed(${target} nb_page_gzip "${page}.gz")
endfunction()

# Compiles FOLDER/NAME.bpf.c and embeds it as nb_NAME_bpf. The debug data and the labels go. The
# object's own BTF, which describes its maps to libbpf, stays.
function(nanobee_embed_bpf target folder name)
  set(source "${PROJECT_SOURCE_DIR}/${folder}/${name}.bpf.c")
  set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}.bpf.o")
  set(headers "${PROJECT_SOURCE_DIR}/bpf/include" "${KERNEL_INCLUDE_DIR}" "${bpf_INCLUDE_DIR}")
  list(TRANSFORM headers PREPEND -idirafter)
  file(GLOB own_headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/bpf/*.h")
  add_custom_command(OUTPUT "${object}"
    COMMAND "${BPF_CLANG}" -target bpfel -mcpu=v2 -O2 -fno-unroll-loops -g -Wall -Wextra -Werror
            -nostdinc ${headers} "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=" -fdebug-compilation-dir=.
            -c "${source}" -o "${object}"
    COMMAND "${BPF_STRIP}" -g --remove-section=.BTF.ext --remove-section=.rel.BTF.ext
            --wildcard --strip-symbol=LBB* "${object}"
    DEPENDS "${source}" ${own_headers}
    VERBATIM)
  nanobee_embed(${target} nb_${name}_bpf "${object}")
endfunction()

# Adds nanopb's code for proto/NAME.proto.
function(nanobee_add_proto target name)
  set(output "${CMAKE_CURRENT_BINARY_DIR}")
  add_custom_command(OUTPUT "${output}/${name}.pb.c" "${output}/${name}.pb.h"
    COMMAND "${PROTOC}" "--plugin=protoc-gen-nanopb=${NANOPB_PLUGIN}" "--nanopb_out=${output}"
            ${name}.proto
    DEPENDS "${PROJECT_SOURCE_DIR}/proto/${name}.proto" "${PROJECT_SOURCE_DIR}/proto/${name}.options"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/proto"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}/${name}.pb.c" "${output}/${name}.pb.h")
  target_include_directories(${target} SYSTEM PRIVATE "${output}")
endfunction()
