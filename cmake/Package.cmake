# The .deb and the tarball of a preset: the agent, its service and its manual, laid out from /.
# They are a component of their own, since the service's paths do not follow an install prefix.

function(nanobee_package)
  install(${ARGN} COMPONENT package EXCLUDE_FROM_ALL)
endfunction()

set(init firmware/init)
set(doc usr/share/doc/nanobee)
nanobee_package(TARGETS nanobee DESTINATION usr/bin)
nanobee_package(PROGRAMS ${init}/nanobee-service DESTINATION usr/libexec)
nanobee_package(PROGRAMS ${init}/S90nanobee DESTINATION etc/init.d RENAME nanobee)
nanobee_package(FILES ${init}/nanobee.default DESTINATION etc/default RENAME nanobee)
nanobee_package(FILES ${init}/nanobee.service DESTINATION usr/lib/systemd/system)
nanobee_package(FILES LICENSE README.md DESTINATION ${doc})
nanobee_package(FILES docs/licences.md DESTINATION ${doc} RENAME copyright)
nanobee_package(DIRECTORY docs DESTINATION ${doc})
nanobee_package(FILES docs/nanobee.1 DESTINATION usr/share/man/man1)
nanobee_package(FILES docs/nanobee.bash DESTINATION usr/share/bash-completion/completions RENAME nanobee)

# The terms of the libraries in the binary, from the sources that they were built from.
foreach(terms musl/COPYRIGHT libbpf/LICENSE.BSD-2-Clause elfutils/COPYING elfutils/COPYING-LGPLV3
    elfutils/COPYING-GPLV2 libiberty/libiberty/COPYING.LIB mbedtls/LICENSE nanopb/LICENSE.txt
    libzstd/LICENSE zlib/LICENSE)
  string(REGEX MATCH "^[^/]+" library ${terms})
  nanobee_package(FILES "${NANOBEE_SYSROOT}/../../sources/${terms}"
    DESTINATION ${doc}/licences/${library})
endforeach()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};nanobee;package;/")
set(CPACK_PACKAGING_INSTALL_PREFIX /)
set(CPACK_PACKAGE_FILE_NAME nanobee-${PROJECT_VERSION}-${NANOBEE_PRESET})
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS # whatever the umask
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(debian_x86_64 amd64)
set(debian_aarch64 arm64)
set(debian_armv7 armhf)
set(debian_riscv64 riscv64)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${debian_${NANOBEE_PRESET}})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The nanobee project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "continuous profiler for small Linux devices")
set(CPACK_PACKAGE_DESCRIPTION "Samples through eBPF, unwinds and names stacks on the device, and
streams OpenTelemetry Profiles. The service is neither enabled nor started.")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${PROJECT_SOURCE_DIR}/${init}/debian/*")

set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
