/* A link that takes its time, for kernels without netem.
 *
 *   delay MICROSECONDS DEVICE
 *
 * Makes a TUN device and leaves a process behind that hands each packet back to the kernel that much later.
 * Segmentation offload stays on, so that this process is not what limits the rate.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { SLOTS = 4096, LONGEST = 65536 + 64, SECOND = 1000000000, IDLE_SECONDS = 10 };
enum { UDP_SEGMENTATION = 0x20 | 0x40 }; /* TUN_F_USO4 and TUN_F_USO6, of Linux 6.2 */

static struct packet {
    int64_t due;
    ssize_t size;
    char bytes[LONGEST];
} line[SLOTS];

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static int open_device(const char* name) {
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    const int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (device < 0 || ioctl(device, TUNSETIFF, &request) != 0 ||
        ioctl(device, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | UDP_SEGMENTATION) != 0)
        err(1, "cannot make the TUN device %s", name);
    return device;
}

/* Ends by itself once the link has been idle for a while. */
static void relay(int device, int64_t delay) {
    for (size_t first = 0, count = 0;;) {
        struct packet* const oldest = &line[first];
        struct packet* const next = &line[(first + count) % SLOTS];
        const int64_t wait = count == 0 ? (int64_t)IDLE_SECONDS * SECOND : oldest->due - now();
        if (wait <= 0) {
            if (write(device, oldest->bytes, oldest->size) < 0) warn("dropped a packet");
            first = --count == 0 ? 0 : (first + 1) % SLOTS;
        } else if (count < SLOTS && (next->size = read(device, next->bytes, LONGEST)) > 0) {
            next->due = now() + delay;
            ++count;
        } else {
            struct pollfd arrival = {device, count < SLOTS ? POLLIN : 0, 0};
            const struct timespec timeout = {wait / SECOND, wait % SECOND};
            if (ppoll(&arrival, 1, &timeout, NULL) == 0 && count == 0) return;
        }
    }
}

int main(int argc, char** argv) {
    if (argc != 3) errx(2, "usage: delay MICROSECONDS DEVICE");
    const int device = open_device(argv[2]);
    if (daemon(0, 0) != 0) err(1, "cannot leave a process behind");
    prctl(PR_SET_TIMERSLACK, 1);
    relay(device, strtol(argv[1], NULL, 10) * 1000);
    return 0;
}
