/* The few DPDK calls that the lab makes, many of which are inline and so have no symbol.
 * library.rs declares the lab_* functions. They return a negative errno on failure. */
#define _GNU_SOURCE
/* For the interrupt handle of the gate. */
#define ALLOW_EXPERIMENTAL_API
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_config.h>
#include <rte_bus_vdev.h>
#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_interrupts.h>
#include <rte_log.h>
#include <rte_mbuf.h>

#define BURST 32
#define BUFFER_BYTES 2560
#define DESCRIPTORS 1024
#define GATE_MICROSECONDS 2000

struct lab_frame {
    const uint8_t *start;
    size_t length;
};

typedef void lab_deliver(void *context, const uint8_t *frame, size_t length);

/* DPDK's calls that add or remove a port are not thread-safe. */
static pthread_mutex_t ports_lock = PTHREAD_MUTEX_INITIALIZER;

/* When a memif peer goes away, DPDK's interrupt thread unmaps the shared rings, even under a
 * burst that is reading them. So once there is a memif port, that thread runs only while it holds
 * this lock, as does every call on such a port. It lets go in `gate`, which an eventfd that is
 * always readable sends it to.
 *
 * No other port may take the lock: iavf and ENA wait for that thread to deliver the card's answers. */
static pthread_mutex_t memif_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool gate_has_lock;
static bool is_memif[RTE_MAX_ETHPORTS];

static void gate(void *unused)
{
    (void)unused;
    if (gate_has_lock)
        pthread_mutex_unlock(&memif_lock);
    usleep(GATE_MICROSECONDS);
    pthread_mutex_lock(&memif_lock);
    gate_has_lock = true;
}

/* Call it under `ports_lock`. */
static int close_gate(void)
{
    if (gate_has_lock)
        return 0;
    struct rte_intr_handle *handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
    if (handle == NULL || rte_intr_fd_set(handle, eventfd(1, EFD_CLOEXEC)) != 0 ||
        rte_intr_type_set(handle, RTE_INTR_HANDLE_EXT) != 0)
        return -ENOMEM;
    int error = rte_intr_callback_register(handle, gate, NULL);
    while (error == 0 && !gate_has_lock)
        usleep(GATE_MICROSECONDS);
    return error;
}

static void lock_if(bool memif)
{
    if (memif)
        pthread_mutex_lock(&memif_lock);
}

static void unlock_if(bool memif)
{
    if (memif)
        pthread_mutex_unlock(&memif_lock);
}

/* DPDK would log to the process's own output. Its last lines are kept for error messages. */
static char log_tail[512];
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

static ssize_t keep_log(void *unused, const char *text, size_t length)
{
    /* DPDK needs no runtime folder here, but logs an error if it fails to make one there. */
    static const char nowhere[] = "/dev/null/";
    (void)unused;
    if (memmem(text, length, nowhere, strlen(nowhere)) != NULL)
        return length;
    pthread_mutex_lock(&log_lock);
    size_t added = RTE_MIN(length, sizeof log_tail - 1), used = strlen(log_tail);
    if (used + added >= sizeof log_tail)
        used = 0;
    memcpy(log_tail + used, text, added);
    log_tail[used + added] = '\0';
    pthread_mutex_unlock(&log_lock);
    return length;
}

void lab_take_log(char *text, size_t capacity)
{
    pthread_mutex_lock(&log_lock);
    snprintf(text, capacity, "%s", log_tail);
    log_tail[0] = '\0';
    pthread_mutex_unlock(&log_lock);
}

/* The libraries behind af_xdp log to stderr. They are loaded only if its driver is. */
static void silence(const char *library, const char *set_print)
{
    void *handle = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
    void (*set)(void *) = handle == NULL ? NULL : dlsym(handle, set_print);
    if (set != NULL)
        set(NULL);
}

int lab_init(int count, char **arguments)
{
    rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep_log}));
    if (rte_eal_init(count, arguments) < 0)
        return -rte_errno;
    silence("libbpf.so.1", "libbpf_set_print");
    silence("libxdp.so.1", "libxdp_set_print");
    return 0;
}

struct rte_mempool *lab_pool_create(const char *name, unsigned buffers)
{
    /* Without hugepages, buffers would be spaced out to keep within pages, beyond the area that
     * af_xdp registers with the kernel. Only hardware needs that. */
    unsigned flags = rte_eal_has_hugepages() ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG;
    /* No cache for each core, since the callers are not threads of DPDK's. */
    return rte_mempool_create(name, buffers, sizeof(struct rte_mbuf) + BUFFER_BYTES, 0,
                              sizeof(struct rte_pktmbuf_pool_private), rte_pktmbuf_pool_init, NULL,
                              rte_pktmbuf_init, NULL, SOCKET_ID_ANY, flags);
}

void lab_pool_free(struct rte_mempool *pool)
{
    rte_mempool_free(pool);
}

static int set_up(uint16_t port, struct rte_mempool *pool, uint8_t mac[6])
{
    struct rte_eth_conf config = {0};
    uint16_t rx = DESCRIPTORS, tx = DESCRIPTORS;
    int error = rte_eth_dev_configure(port, 1, 1, &config);
    if (error == 0)
        error = rte_eth_dev_adjust_nb_rx_tx_desc(port, &rx, &tx);
    if (error == 0)
        error = rte_eth_rx_queue_setup(port, 0, rx, SOCKET_ID_ANY, NULL, pool);
    if (error == 0)
        error = rte_eth_tx_queue_setup(port, 0, tx, SOCKET_ID_ANY, NULL);
    return error != 0 ? error : rte_eth_macaddr_get(port, (struct rte_ether_addr *)mac);
}

static void remove_port(uint16_t port)
{
    struct rte_eth_dev_info info;
    if (rte_eth_dev_info_get(port, &info) == 0) {
        rte_eth_dev_stop(port);
        rte_eth_dev_close(port);
        rte_dev_remove(info.device);
    }
}

/* Later releases hotplug with 128 characters of arguments at most, and memif needs more. */
static int attach(const char *bus, const char *name, const char *arguments)
{
    return strcmp(bus, "vdev") == 0 ? rte_vdev_init(name, arguments)
                                    : rte_eal_hotplug_add(bus, name, arguments);
}

static int add_port(const char *bus, const char *name, const char *arguments,
                    struct rte_mempool *pool, uint8_t mac[6], uint16_t *port)
{
    /* A PCI device is there already if it was named when DPDK started. */
    int error = rte_eth_dev_get_port_by_name(name, port);
    if (error != 0 && (error = attach(bus, name, arguments)) == 0)
        error = rte_eth_dev_get_port_by_name(name, port);
    if (error == 0 && (error = set_up(*port, pool, mac)) != 0)
        remove_port(*port);
    return error;
}

/* Attaches a device, with one queue each way, and returns its port. */
int lab_port_open(const char *bus, const char *name, const char *arguments,
                  struct rte_mempool *pool, uint8_t mac[6])
{
    uint16_t port = 0;
    bool memif = strncmp(name, "net_memif", strlen("net_memif")) == 0;
    pthread_mutex_lock(&ports_lock);
    int error = memif ? close_gate() : 0;
    if (error == 0) {
        lock_if(memif);
        error = add_port(bus, name, arguments, pool, mac, &port);
        unlock_if(memif);
    }
    if (error == 0)
        is_memif[port] = memif;
    pthread_mutex_unlock(&ports_lock);
    return error != 0 ? -abs(error) : port;
}

int lab_port_restart(uint16_t port)
{
    lock_if(is_memif[port]);
    rte_eth_dev_stop(port);
    int error = rte_eth_dev_start(port);
    unlock_if(is_memif[port]);
    return error;
}

static bool listens_at(int fd, const char *name)
{
    struct sockaddr_un address = {0};
    socklen_t length = sizeof address, flag_length = sizeof(int);
    int is_listening = 0;
    return getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &flag_length) == 0 &&
           is_listening && getsockname(fd, (struct sockaddr *)&address, &length) == 0 &&
           address.sun_family == AF_UNIX && strncmp(address.sun_path + 1, name, strlen(name)) == 0;
}

/* Closing a memif server frees its listener's memory, but leaves the socket open and watched.
 * Putting a silent descriptor in its place releases the name, and keeps callers from that memory. */
static void stop_listening(const char *name)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (descriptors == NULL)
        return;
    int silent = eventfd(0, EFD_CLOEXEC);
    for (struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
        if (listens_at(atoi(entry->d_name), name))
            dup3(silent, atoi(entry->d_name), O_CLOEXEC);
    }
    close(silent);
    closedir(descriptors);
    /* For a call that the interrupt thread has seen already. */
    usleep(2 * GATE_MICROSECONDS);
}

/* `listener` is the abstract socket of a memif server, and empty for any other port. */
void lab_port_close(uint16_t port, const char *listener)
{
    if (listener[0] != '\0')
        stop_listening(listener);
    pthread_mutex_lock(&ports_lock);
    lock_if(is_memif[port]);
    remove_port(port);
    unlock_if(is_memif[port]);
    pthread_mutex_unlock(&ports_lock);
}

bool lab_port_is_up(uint16_t port)
{
    struct rte_eth_link link;
    lock_if(is_memif[port]);
    bool is_up = rte_eth_link_get_nowait(port, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
    unlock_if(is_memif[port]);
    return is_up;
}

/* Frames that the port had no room for, on receiving. */
uint64_t lab_port_missed(uint16_t port)
{
    struct rte_eth_stats stats = {0};
    lock_if(is_memif[port]);
    rte_eth_stats_get(port, &stats);
    unlock_if(is_memif[port]);
    return stats.imissed;
}

size_t lab_receive(uint16_t port, lab_deliver *deliver, void *context)
{
    struct rte_mbuf *buffers[BURST];
    lock_if(is_memif[port]);
    uint16_t count = rte_eth_rx_burst(port, 0, buffers, BURST);
    unlock_if(is_memif[port]);
    for (uint16_t i = 0; i < count; i++) {
        deliver(context, rte_pktmbuf_mtod(buffers[i], uint8_t *), rte_pktmbuf_data_len(buffers[i]));
        rte_pktmbuf_free(buffers[i]);
    }
    return count;
}

/* Sends at most one burst from the start of `frames`, and returns how many went. */
size_t lab_transmit(uint16_t port, struct rte_mempool *pool, const struct lab_frame *frames,
                    size_t wanted)
{
    struct rte_mbuf *buffers[BURST];
    uint16_t count = RTE_MIN(wanted, (size_t)BURST);
    if (rte_pktmbuf_alloc_bulk(pool, buffers, count) != 0)
        return 0;
    for (uint16_t i = 0; i < count; i++) {
        uint16_t length = RTE_MIN(frames[i].length, (size_t)rte_pktmbuf_tailroom(buffers[i]));
        memcpy(rte_pktmbuf_append(buffers[i], length), frames[i].start, length);
    }
    lock_if(is_memif[port]);
    uint16_t sent = rte_eth_tx_burst(port, 0, buffers, count);
    unlock_if(is_memif[port]);
    rte_pktmbuf_free_bulk(buffers + sent, count - sent);
    return sent;
}
