/* A first Tern program: every rank greets rank 0, which prints the greetings as they come.
 *
 *   cc hello.c -o hello $(pkg-config --cflags --libs tern)
 *   ternrun -n 4 ./hello
 */
#include <tern/tern.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A tag says what kind of message this is. Any 64-bit number will do. */
enum { greeting_tag = 1 };

/* Errors are negative results. The message says what went wrong, and with which rank. */
static void check(tern_result_t result) {
    if (result >= 0) return;
    fprintf(stderr, "hello: %s\n", tern_error_message());
    exit(EXIT_FAILURE); /* The launcher then ends the other ranks. */
}

int main(void) {
    /* Joins the job that the launcher started. With no launcher, this is a job of one rank. */
    tern_endpoint_t* endpoint = NULL;
    check(tern_init(NULL, &endpoint));
    const int rank = tern_rank(endpoint);
    const int size = tern_size(endpoint);

    char text[64];
    if (rank != 0) {
        snprintf(text, sizeof text, "hello from rank %d of %d", rank, size);
        /* Returns once the buffer may be used again, which can be before the message is received. */
        check(tern_send(endpoint, text, strlen(text), 0, greeting_tag, 0));
    } else {
        for (int count = 1; count < size; ++count) {
            /* Takes a message with exactly this tag from any rank. The status says whose, and how long. */
            tern_status_t status;
            check(tern_recv(endpoint, text, sizeof text, TERN_ANY_SOURCE, greeting_tag, TERN_EXACT_TAG,
                            &status));

            /* Tern chose the way to each rank: shared memory, verbs or UDP. */
            tern_peer_info_t sender;
            check(tern_get_peer_info(endpoint, status.peer, &sender));
            printf("%.*s, over %s\n", (int)status.length, text, sender.transport);
        }
    }

    /* Delivers whatever is still on its way, and waits for the other ranks. */
    check(tern_finalize(endpoint));
    return EXIT_SUCCESS;
}
