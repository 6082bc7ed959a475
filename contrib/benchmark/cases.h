/* The cases of the benchmark: what each rank does in one round. */
#pragma once

#include <mpi.h>
#include <stdint.h>

extern int rank, size;

struct work {
    long n; /* the case's bytes, or its depth */
    unsigned char *out, *in;
    MPI_Request* requests;
    int* order; /* 0 to n - 1, shuffled, for a depth */
};

enum measure { MICROSECONDS, MILLIONS_A_SECOND, GIGABYTES_A_SECOND };
enum buffers { TWO, A_WINDOW, A_WORD_EACH, ONE_A_RANK, MORE_THAN_THE_CACHE };

struct kind {
    const char* name;
    long (*round)(struct work*); /* returns how many operations it did */
    enum measure measure;
    enum buffers buffers;
    int any_size_of_job;
};

enum { WINDOW = 64, COLD_BYTES = 256 << 20 };

/* Ends with a null name. */
extern const struct kind kinds[];

long window_of(long bytes);
void require(int ok, const char* what);
