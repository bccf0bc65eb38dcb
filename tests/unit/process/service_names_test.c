#include "process/service_names.h"
#include "unit.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

TEST(units_and_containers_as_their_managers_name_cgroups)
{
    static const char *const cases[][3] = {
        {"/system.slice/mosquitto.service", "mosquitto", ""},
        {"/system.slice/system-getty.slice/getty@tty1.service/payload", "getty@tty1", ""},
        {"/user.slice/user@1000.service/app.slice/modem.service", "modem", ""},
        {"/init.scope", "init.scope", ""},
        {"/", "", ""},
        {"/docker/" ID, "", "0123456789ab"},
        {"/system.slice/docker-" ID ".scope", "docker-" ID ".scope", "0123456789ab"},
        {"/kubepods.slice/cri-containerd-" ID ".scope", "cri-containerd-" ID ".scope",
         "0123456789ab"},
        {"/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", "0123456789ab"},
        {"/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", ""},
        {"/lxc.payload.web/system.slice/nginx.service", "nginx", "web"},
        {"/lxc/web", "", "web"},
        {"/machine.slice/systemd-nspawn@db.service/payload", "systemd-nspawn@db", "db"},
    };
    for (size_t i = 0; i < 2 * NB_COUNT(cases); i++) {
        char path[256];
        snprintf(path, sizeof(path), "%s", cases[i / 2][0]);
        const char *name =
            nb_service_in(path, i % 2 ? NB_SERVICE_FROM_CONTAINER : NB_SERVICE_FROM_UNIT);
        assert_string_equal(name ? name : "", cases[i / 2][1 + i % 2]);
    }
}

RUN(T(units_and_containers_as_their_managers_name_cgroups))
