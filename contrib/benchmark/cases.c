#include "cases.h"

#include <pthread.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

enum { TAG_DATA = 1, TAG_GO = 200000, THREADS = 4, TRIPS_A_THREAD = 500 };

/* Advances in step on every rank, so that stale data never passes. */
static uint64_t stamp;

/* A stamp at the start, middle and end; a message too short for that is all stamp. */
static void mark(unsigned char* message, long bytes, uint64_t value) {
    if (bytes < 8) {
        memcpy(message, &value, bytes);
        return;
    }
    memcpy(message, &value, 8);
    memcpy(message + bytes / 16 * 8, &value, 8);
    memcpy(message + bytes / 8 * 8 - 8, &value, 8);
}

static void check(const unsigned char* message, long bytes, uint64_t value) {
    require(bytes < 8 ? memcmp(message, &value, bytes) == 0
                      : memcmp(message, &value, 8) == 0 && memcmp(message + bytes / 16 * 8, &value, 8) == 0 &&
                            memcmp(message + bytes / 8 * 8 - 8, &value, 8) == 0,
            "wrong payload");
}

static void go(int from) {
    if (rank == from)
        MPI_Send(NULL, 0, MPI_BYTE, !rank, TAG_GO, WORLD);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, !rank, TAG_GO, WORLD, MPI_STATUS_IGNORE);
}

/* ---- Ping-pong ---- */

enum manner { PLAIN, SYNCHRONOUS, PROBED };

static inline long trip(unsigned char* out, unsigned char* in, long bytes, enum manner manner, int tag,
                        uint64_t value) {
    for (int turn = 0; turn < 2; turn++) {
        if (rank == turn) {
            mark(out, bytes, value + turn);
            (manner == SYNCHRONOUS ? MPI_Ssend : MPI_Send)(out, bytes, MPI_BYTE, !rank, tag, WORLD);
        } else {
            if (manner == PROBED) MPI_Probe(!rank, tag, WORLD, MPI_STATUS_IGNORE);
            MPI_Recv(in, bytes, MPI_BYTE, !rank, tag, WORLD, MPI_STATUS_IGNORE);
            check(in, bytes, value + turn);
        }
    }
    return 2;
}

static long latency(struct work* w) { return trip(w->out, w->in, w->n, PLAIN, TAG_DATA, stamp += 2); }
static long synchronous(struct work* w) {
    return trip(w->out, w->in, w->n, SYNCHRONOUS, TAG_DATA, stamp += 2);
}
static long probed(struct work* w) { return trip(w->out, w->in, w->n, PROBED, TAG_DATA, stamp += 2); }
static long unaligned(struct work* w) {
    return trip(w->out + 1, w->in + 19, w->n, PLAIN, TAG_DATA, stamp += 2);
}

static long cold(struct work* w) {
    const long step = w->n + 8192;
    const long at = (long)(stamp / 2 * 37 % (COLD_BYTES / step)) * step;
    return trip(w->out + at, w->in + at, w->n, PLAIN, TAG_DATA, stamp += 2);
}

/* The sender writes, and the receiver reads, every word. */
static long fresh(struct work* w) {
    const long words = w->n / 8;
    for (int turn = 0; turn < 2; turn++) {
        const uint64_t base = ++stamp;
        uint64_t* restrict message = (uint64_t*)(rank == turn ? w->out : w->in);
        if (rank == turn) {
            for (long i = 0; i < words; i++) message[i] = base + i;
            MPI_Send(message, w->n, MPI_BYTE, !rank, TAG_DATA, WORLD);
        } else {
            uint64_t wrong = 0;
            MPI_Recv(message, w->n, MPI_BYTE, !rank, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
            for (long i = 0; i < words; i++) wrong |= message[i] ^ (base + i);
            require(!wrong, "wrong payload");
        }
    }
    return 2;
}

/* Every other word of a buffer of twice the length. */
static long strided(struct work* w) {
    static MPI_Datatype type;
    static long words;
    if (words != w->n / 8) {
        words = w->n / 8;
        MPI_Type_vector(words, 1, 2, MPI_UINT64_T, &type);
        MPI_Type_commit(&type);
    }
    for (int turn = 0; turn < 2; turn++) {
        const long last = 16 * (words - 1);
        stamp++;
        if (rank == turn) {
            mark(w->out + last, 8, stamp);
            MPI_Send(w->out, 1, type, !rank, TAG_DATA, WORLD);
        } else {
            MPI_Recv(w->in, 1, type, !rank, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
            check(w->in + last, 8, stamp);
        }
    }
    return 2;
}

static void* one_thread(void* tag) {
    unsigned char out[8], in[8];
    for (int i = 0; i < TRIPS_A_THREAD; i++) trip(out, in, 8, PLAIN, *(int*)tag, stamp + i);
    return NULL;
}

/* n threads of each rank, each with a ping-pong of its own. */
static long threads(struct work* w) {
    pthread_t started[THREADS];
    require(w->n <= THREADS, "too many threads");
    for (long i = 0; i < w->n; i++) pthread_create(&started[i], NULL, one_thread, &w->order[i]);
    for (long i = 0; i < w->n; i++) pthread_join(started[i], NULL);
    stamp += TRIPS_A_THREAD;
    return 2L * TRIPS_A_THREAD * w->n;
}

/* ---- Streams ---- */

long window_of(long bytes) {
    const long fits = (16L << 20) / (bytes + !bytes);
    return fits > WINDOW ? WINDOW : fits < 2 ? 2 : fits;
}

/* A window of messages one way, each with a buffer of its own, then one answer. */
static inline long window(struct work* w, int tag) {
    const long count = window_of(w->n);
    for (long i = 0; i < count; i++) {
        if (rank == 0) {
            mark(w->out + i * w->n, w->n, stamp + i);
            MPI_Isend(w->out + i * w->n, w->n, MPI_BYTE, 1, TAG_DATA, WORLD, &w->requests[i]);
        } else {
            MPI_Irecv(w->in + i * w->n, w->n, MPI_BYTE, 0, tag, WORLD, &w->requests[i]);
        }
    }
    MPI_Waitall(count, w->requests, MPI_STATUSES_IGNORE);
    for (long i = 0; rank == 1 && i < count; i++) check(w->in + i * w->n, w->n, stamp + i);
    stamp += count;
    go(1);
    return count;
}

static long stream(struct work* w) { return window(w, TAG_DATA); }
static long any_tag(struct work* w) { return window(w, MPI_ANY_TAG); }

/* Every other rank sends a window to rank 0, which takes them as they come. */
static long fan_in(struct work* w) {
    const long count = rank == 0 ? WINDOW * (size - 1L) : WINDOW;
    stamp++;
    mark(w->out, w->n, stamp);
    for (long i = 0; i < count; i++) {
        if (rank != 0) {
            MPI_Send(w->out, w->n, MPI_BYTE, 0, TAG_DATA, WORLD);
        } else {
            MPI_Recv(w->in, w->n, MPI_BYTE, MPI_ANY_SOURCE, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
            check(w->in, w->n, stamp);
        }
    }
    MPI_Barrier(WORLD);
    return count;
}

/* n words with n tags, sent in another order than they are received in. */
static long match(struct work* w, int receives_first, int source) {
    uint64_t *out = (uint64_t*)w->out, *in = (uint64_t*)w->in;
    if (rank == 0) {
        if (receives_first) go(1);
        for (long i = 0; i < w->n; i++) {
            const int tag = w->order[i];
            out[tag] = stamp + tag;
            MPI_Isend(&out[tag], 8, MPI_BYTE, 1, tag, WORLD, &w->requests[i]);
        }
        if (!receives_first) go(0);
    } else {
        if (!receives_first) go(0);
        for (int tag = 0; tag < w->n; tag++)
            MPI_Irecv(&in[tag], 8, MPI_BYTE, source, tag, WORLD, &w->requests[tag]);
        if (receives_first) go(1);
    }
    MPI_Waitall(w->n, w->requests, MPI_STATUSES_IGNORE);
    for (int tag = 0; rank == 1 && tag < w->n; tag++) require(in[tag] == stamp + tag, "wrong match");
    stamp += w->n;
    if (!receives_first) go(1);
    return w->n;
}

static long expected(struct work* w) { return match(w, 1, 0); }
static long unexpected(struct work* w) { return match(w, 0, 0); }
static long wildcard(struct work* w) { return match(w, 1, MPI_ANY_SOURCE); }

static void compute(void) {
    for (const double end = MPI_Wtime() + 100e-6; MPI_Wtime() < end;) {
    }
}

/* n words, then 100 us of work on both sides. Messages that are held back make that 200. */
static long overlap(struct work* w) {
    for (long i = 0; i < w->n; i++) {
        mark(w->out + 8 * i, 8, stamp + i);
        if (rank == 0)
            MPI_Isend(w->out + 8 * i, 8, MPI_BYTE, 1, TAG_DATA, WORLD, &w->requests[i]);
        else
            MPI_Irecv(w->in + 8 * i, 8, MPI_BYTE, 0, TAG_DATA, WORLD, &w->requests[i]);
    }
    if (rank == 0) compute();
    MPI_Waitall(w->n, w->requests, MPI_STATUSES_IGNORE);
    if (rank == 1) compute();
    for (long i = 0; rank == 1 && i < w->n; i++) check(w->in + 8 * i, 8, stamp + i);
    stamp += w->n;
    go(1);
    return 1;
}

/* ---- Every rank at once ---- */

/* Each swaps n bytes with both its neighbours in a ring. */
static long halo(struct work* w) {
    const int side[2] = {(rank + size - 1) % size, (rank + 1) % size};
    stamp++;
    for (int s = 0; s < 2; s++) {
        mark(w->out + s * w->n, w->n, stamp + rank);
        MPI_Irecv(w->in + s * w->n, w->n, MPI_BYTE, side[s], s, WORLD, &w->requests[s]);
        MPI_Isend(w->out + s * w->n, w->n, MPI_BYTE, side[s], !s, WORLD, &w->requests[2 + s]);
    }
    MPI_Waitall(4, w->requests, MPI_STATUSES_IGNORE);
    for (int s = 0; s < 2; s++) check(w->in + s * w->n, w->n, stamp + side[s]);
    return 1;
}

static long allreduce(struct work* w) {
    mark(w->out, w->n, ++stamp);
    MPI_Allreduce(w->out, w->in, w->n / 8, MPI_UINT64_T, MPI_SUM, WORLD);
    check(w->in, w->n, stamp * size);
    return 1;
}

/* Each rank is the root in its turn, so that none can run ahead. */
static long bcast(struct work* w) {
    for (int root = 0; root < size; root++) {
        stamp++;
        if (rank == root) mark(w->in, w->n, stamp);
        MPI_Bcast(w->in, w->n, MPI_BYTE, root, WORLD);
        check(w->in, w->n, stamp);
    }
    return size;
}

static long alltoall(struct work* w) {
    stamp++;
    for (int other = 0; other < size; other++) mark(w->out + other * w->n, w->n, stamp + rank);
    MPI_Alltoall(w->out, w->n, MPI_BYTE, w->in, w->n, MPI_BYTE, WORLD);
    for (int other = 0; other < size; other++) check(w->in + other * w->n, w->n, stamp + other);
    return 1;
}

const struct kind kinds[] = {
    {"latency", latency, MICROSECONDS, TWO, 0},
    {"synchronous", synchronous, MICROSECONDS, TWO, 0},
    {"probed", probed, MICROSECONDS, TWO, 0},
    {"unaligned", unaligned, MICROSECONDS, TWO, 0},
    {"cold", cold, MICROSECONDS, MORE_THAN_THE_CACHE, 0},
    {"fresh", fresh, MICROSECONDS, TWO, 0},
    {"strided", strided, MICROSECONDS, TWO, 0},
    {"threads", threads, MILLIONS_A_SECOND, A_WORD_EACH, 0},
    {"rate", stream, MILLIONS_A_SECOND, A_WINDOW, 0},
    {"bandwidth", stream, GIGABYTES_A_SECOND, A_WINDOW, 0},
    {"anytag", any_tag, MILLIONS_A_SECOND, A_WINDOW, 0},
    {"fanin", fan_in, MILLIONS_A_SECOND, TWO, 1},
    {"expected", expected, MILLIONS_A_SECOND, A_WORD_EACH, 0},
    {"unexpected", unexpected, MILLIONS_A_SECOND, A_WORD_EACH, 0},
    {"wildcard", wildcard, MILLIONS_A_SECOND, A_WORD_EACH, 0},
    {"overlap", overlap, MICROSECONDS, A_WORD_EACH, 0},
    {"halo", halo, MICROSECONDS, TWO, 1},
    {"allreduce", allreduce, MICROSECONDS, TWO, 1},
    {"bcast", bcast, MICROSECONDS, TWO, 1},
    {"alltoall", alltoall, MICROSECONDS, ONE_A_RANK, 1},
    {NULL, NULL, MICROSECONDS, TWO, 0},
};
