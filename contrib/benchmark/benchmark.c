/* A plain MPI program that times the same work on any MPI library.
 *
 *   benchmark [--multiple] SECONDS CASE...
 *
 * CASE is KIND:N, such as latency:8, or memory, or floor. Each is timed for about SECONDS, and rank 0 prints
 * "CASE VALUE UNIT". --multiple asks for MPI_THREAD_MULTIPLE. A wrong message aborts the job.
 */
#include "cases.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BATCHES = 7, PAGE = 4096, TAG_NEVER_SENT = 200001 };

int rank, size;

void require(int ok, const char* what) {
    if (ok) return;
    fprintf(stderr, "benchmark: rank %d: %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void* pages(size_t bytes) {
    bytes = (bytes / PAGE + 2) * PAGE;
    void* const start = aligned_alloc(PAGE, bytes);
    require(start != NULL, "out of memory");
    return memset(start, 0, bytes);
}

static int* shuffled(long count) {
    int* const order = pages(count * sizeof *order);
    srandom(1);
    for (long i = 0; i < count; i++) {
        const long other = random() % (i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

static size_t buffer_bytes(enum buffers buffers, long n) {
    switch (buffers) {
    case A_WINDOW: return n * window_of(n);
    case A_WORD_EACH: return n * 8;
    case ONE_A_RANK: return n * size;
    case MORE_THAN_THE_CACHE: return COLD_BYTES;
    default: return n * 2;
    }
}

/* Gives every rank the seconds that rank 0 saw. */
static double timed(const struct kind* kind, struct work* work, long rounds, long* operations) {
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = -MPI_Wtime();
    for (long round = 0; round < rounds; round++) *operations += kind->round(work);
    seconds += MPI_Wtime();
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

static void run(const char* name, double budget) {
    const size_t length = strcspn(name, ":");
    const struct kind* kind = kinds;
    while (kind->name && (strlen(kind->name) != length || strncmp(name, kind->name, length) != 0)) kind++;
    require(kind->name && name[length] == ':', "unknown case");
    require(size == 2 || kind->any_size_of_job, "this case needs two ranks");

    const long n = atol(name + length + 1), depth = kind->buffers == A_WORD_EACH ? n : WINDOW;
    const size_t bytes = buffer_bytes(kind->buffers, n);
    struct work work = {n, pages(bytes), pages(bytes), pages(depth * sizeof(MPI_Request)), shuffled(depth)};

    long rounds = 1, warming = 0, operations = 0;
    timed(kind, &work, 2, &warming);
    while (timed(kind, &work, rounds, &warming) < budget / BATCHES / 2) rounds *= 2;
    /* A mean, so that stalls count. */
    double seconds = 0;
    for (int batch = 0; batch < BATCHES && seconds < 2 * budget; batch++)
        seconds += timed(kind, &work, rounds, &operations);

    const double each = seconds / operations;
    const double values[] = {each * 1e6, 1e-6 / each, n * 1e-9 / each};
    const char* const units[] = {"us", "Mmsg/s", "GB/s"};
    if (rank == 0) printf("%s %.4g %s\n", name, values[kind->measure], units[kind->measure]);
    free(work.out), free(work.in), free(work.requests), free(work.order);
}

/* The mean proportional set size of a rank. */
static void memory(void) {
    char line[256];
    double kib = 0, sum = 0;
    FILE* const file = fopen("/proc/self/smaps_rollup", "r");
    require(file != NULL, "no smaps_rollup");
    while (fgets(line, sizeof line, file) && sscanf(line, "Pss: %lf", &kib) != 1) {
    }
    fclose(file);
    MPI_Allreduce(&kib, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("memory %.4g MiB\n", sum / size / 1024);
}

/* One cache line from rank to rank, without MPI. It shows how far apart their cores are. */
static void floor_latency(void) {
    const long trips = 20000;
    char path[] = "/dev/shm/benchmark-XXXXXX";
    int file = rank == 0 ? mkstemp(path) : -1;
    require(rank != 0 || (file >= 0 && ftruncate(file, PAGE) == 0), "no shared file");
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank != 0) file = open(path, O_RDWR);
    atomic_long* const words = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(size == 2 && words != MAP_FAILED, "the floor needs two ranks on one host");
    atomic_long *ping = &words[0], *pong = &words[32], *arrived = &words[64];

    /* The other rank may still need a resend from this one. */
    int found = 0;
    for (++*arrived; *arrived < 2;)
        MPI_Iprobe(!rank, TAG_NEVER_SENT, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    const double start = MPI_Wtime();
    for (long trip = 1; trip <= trips; trip++) {
        if (rank == 0) atomic_store_explicit(ping, trip, memory_order_release);
        while (*(rank == 0 ? pong : ping) != trip) {
        }
        if (rank == 1) atomic_store_explicit(pong, trip, memory_order_release);
    }
    if (rank == 0) printf("floor %.4g us\n", (MPI_Wtime() - start) / trips / 2 * 1e6), unlink(path);
    munmap(words, PAGE), close(file);
}

int main(int count, char** arguments) {
    const int multiple = count > 1 && strcmp(arguments[1], "--multiple") == 0;
    const int wanted = multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided = 0;
    MPI_Init_thread(&count, &arguments, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(provided >= wanted, "thread level not provided");
    require(count > 1 + multiple, "usage: benchmark [--multiple] SECONDS CASE...");
    for (int i = 2 + multiple; i < count; i++) {
        if (strcmp(arguments[i], "memory") == 0)
            memory();
        else if (strcmp(arguments[i], "floor") == 0)
            floor_latency();
        else
            run(arguments[i], atof(arguments[1 + multiple]));
        fflush(stdout);
    }
    MPI_Finalize();
    return 0;
}
