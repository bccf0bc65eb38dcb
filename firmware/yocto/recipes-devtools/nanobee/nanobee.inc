# What the recipe that builds from source and the recipe for the static binary share.

DESCRIPTION = "Samples through eBPF, unwinds and names stacks on the device, and streams \
               OpenTelemetry Profiles."
SECTION = "devel"

inherit systemd update-rc.d

INITSCRIPT_NAME = "nanobee"
INITSCRIPT_PARAMS = "defaults 90 10"
SYSTEMD_SERVICE:${PN} = "nanobee.service"

CONFFILES:${PN} = "${sysconfdir}/default/nanobee"
