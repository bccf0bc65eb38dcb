# Turns on the board's kernel options. It is a class, and not an append to linux-yocto, so that it
# also serves a vendor's kernel, whose recipe may know nothing of fragments.
#
#   KERNEL_CLASSES:append = " nanobee_kernel"

inherit nanobee_board

do_configure[file-checksums] += "${NANOBEE_BOARD_DIR}/kernel.config:True"

do_configure:append() {
    ${S}/scripts/kconfig/merge_config.sh -m -O ${B} ${B}/.config ${NANOBEE_BOARD_DIR}/kernel.config
    ${KERNEL_CONFIG_COMMAND}
}
