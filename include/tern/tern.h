/* Tern: tagged messages between the processes of a parallel job.
 *
 * Every call is safe from any thread, except that nothing else may use an endpoint while it is
 * being closed, and only one thread at a time may wait for or test a given request.
 * An output pointer named `status` or `statuses` may be NULL.
 */
#ifndef TERN_TERN_H
#define TERN_TERN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Results ---- */

typedef enum tern_result {
    TERN_OK = 0,
    TERN_PENDING = 1,       /* Not an error: nothing yet, or the timeout passed. Nothing was changed. */
    TERN_CANCELLED = 2,     /* Not an error: tern_cancel took effect, and no data moved. */
    TERN_ERR_ARGUMENT = -1, /* The call was refused, and nothing was changed. */
    TERN_ERR_SETTING = -2,
    TERN_ERR_NO_MEMORY = -3,
    TERN_ERR_TRUNCATED = -4,   /* The buffer holds the start of a longer message. */
    TERN_ERR_PEER_LOST = -5,   /* The peer died, closed its endpoint or stopped answering. */
    TERN_ERR_UNREACHABLE = -6, /* The peer shares no transport or wire version with this endpoint. */
    TERN_ERR_LAUNCH = -7,      /* The process manager is missing or failed. */
    TERN_ERR_SYSTEM = -8
} tern_result_t;

/* A short fixed name, such as "message truncated". */
const char* tern_result_name(tern_result_t result);

/* The cause of the last error that a call returned to this thread; valid until its next error. */
const char* tern_error_message(void);

/* The library's version, as "MAJOR.MINOR.PATCH". */
const char* tern_version(void);

/* ---- Endpoints ---- */

typedef struct tern_endpoint tern_endpoint_t;

/* Joins the job: opens an endpoint, and adds every rank's address in rank order through PMIx.
 * `options` is NULL, or a NULL-terminated list of "TERN_NAME=value" that overrides the environment. */
tern_result_t tern_init(const char* const* options, tern_endpoint_t** endpoint);

/* Delivers what the endpoint still owes, serves its peers until every rank has called this, and frees it. */
tern_result_t tern_finalize(tern_endpoint_t* endpoint);

/* Ends the whole job with this exit status. `reason` may be NULL. */
__attribute__((noreturn)) void tern_abort(tern_endpoint_t* endpoint, int exit_status, const char* reason);

/* This endpoint's own number among its peers; -1 if its address has not been added. */
int tern_rank(tern_endpoint_t* endpoint);

/* How many peers the endpoint knows: after tern_init, the size of the job. */
int tern_size(tern_endpoint_t* endpoint);

/* An address holds the key that admits messages to its endpoint: share it with peers only. */
typedef struct tern_address {
    unsigned char bytes[64];
} tern_address_t;

/* Opens an endpoint with no process manager and no peers. `options` is as for tern_init. */
tern_result_t tern_open(const char* const* options, tern_endpoint_t** endpoint);

/* Delivers what the endpoint still owes, and frees it with all its requests. On an endpoint from
 * tern_init this leaves the job without waiting for the other ranks, which see this one as lost. */
tern_result_t tern_close(tern_endpoint_t* endpoint);

tern_result_t tern_get_address(tern_endpoint_t* endpoint, tern_address_t* address);

/* Gives the peer its number, counting from 0; an address that is already known keeps its number.
 * A peer that sends first is added when its first message arrives. */
tern_result_t tern_add_peer(tern_endpoint_t* endpoint, const tern_address_t* address, int* peer);

typedef struct tern_peer_info {
    const char* transport; /* "self", "shm", "verbs" or "udp" */
    int same_host;         /* whether it could share memory with this endpoint */
    int closed;            /* whether it is lost in a way that shows no failure: see tern_open(3) */
    char host[256];
} tern_peer_info_t;

tern_result_t tern_get_peer_info(tern_endpoint_t* endpoint, int peer, tern_peer_info_t* info);

/* ---- Sending and receiving ---- */

typedef struct tern_request tern_request_t;
typedef struct tern_message tern_message_t;

typedef struct tern_status {
    uint64_t tag;
    size_t length; /* as sent, even if the message was truncated */
    void* context; /* as given when the request was started */
    int peer;      /* a receive's source, a send's destination */
    uint32_t data; /* the sender's TERN_SEND_DATA, or 0 */
    tern_result_t result;
} tern_status_t;

#define TERN_ANY_SOURCE (-1)

/* A message matches a receive if their tags agree in every bit that is set in the receive's mask.
 * Reports show a tag's upper 32 bits as its "context", which suits libraries that keep one there. */
#define TERN_EXACT_TAG UINT64_MAX
#define TERN_ANY_TAG UINT64_C(0)

/* The send completes only once a receive has matched it. */
#define TERN_SEND_SYNC UINT64_C(1)
/* If the send is already complete when tern_isend returns, it makes no request and stores NULL. */
#define TERN_SEND_ELIDE UINT64_C(2)
/* Sends only if the send can complete at once, as short ones mostly can; otherwise tern_isend returns
 * TERN_PENDING and sends nothing. It never makes a request, and `request` may be NULL. */
#define TERN_SEND_TRY UINT64_C(4)
/* The send completes only once the destination holds the whole message, matched or not. */
#define TERN_SEND_CONFIRM UINT64_C(8)
/* 32 bits that travel with the message, take no part in matching, and appear in its status. */
#define TERN_SEND_DATA(value) ((uint64_t)(uint32_t)(value) << 32)

tern_result_t tern_isend(tern_endpoint_t* endpoint, const void* buffer, size_t length, int destination,
                         uint64_t tag, uint64_t flags, void* context, tern_request_t** request);
tern_result_t tern_send(tern_endpoint_t* endpoint, const void* buffer, size_t length, int destination,
                        uint64_t tag, uint64_t flags);

tern_result_t tern_irecv(tern_endpoint_t* endpoint, void* buffer, size_t capacity, int source, uint64_t tag,
                         uint64_t mask, void* context, tern_request_t** request);
tern_result_t tern_recv(tern_endpoint_t* endpoint, void* buffer, size_t capacity, int source, uint64_t tag,
                        uint64_t mask, tern_status_t* status);

/* Timeouts are in nanoseconds. Zero polls once. */
#define TERN_FOREVER INT64_C(-1)

/* Describes the message that such a receive would get, or returns TERN_PENDING. */
tern_result_t tern_iprobe(tern_endpoint_t* endpoint, int source, uint64_t tag, uint64_t mask,
                          tern_status_t* status);
tern_result_t tern_probe(tern_endpoint_t* endpoint, int source, uint64_t tag, uint64_t mask, int64_t timeout,
                         tern_status_t* status);

/* Like a probe, but takes the message out of matching: only tern_imrecv can then receive it. */
tern_result_t tern_improbe(tern_endpoint_t* endpoint, int source, uint64_t tag, uint64_t mask,
                           tern_message_t** message, tern_status_t* status);
tern_result_t tern_mprobe(tern_endpoint_t* endpoint, int source, uint64_t tag, uint64_t mask, int64_t timeout,
                          tern_message_t** message, tern_status_t* status);
tern_result_t tern_imrecv(tern_endpoint_t* endpoint, void* buffer, size_t capacity, tern_message_t** message,
                          void* context, tern_request_t** request);

/* ---- Completion ----
 *
 * Waiting for or testing a complete request retires it: the call fills in its status, sets the
 * handle to NULL and returns the request's own result. A NULL handle counts as complete, with an
 * empty status whose peer is TERN_ANY_SOURCE. The `_for` forms and the tests return TERN_PENDING
 * if they run out of time.
 */

tern_result_t tern_wait(tern_endpoint_t* endpoint, tern_request_t** request, tern_status_t* status);
tern_result_t tern_test(tern_endpoint_t* endpoint, tern_request_t** request, tern_status_t* status);
tern_result_t tern_wait_for(tern_endpoint_t* endpoint, tern_request_t** request, int64_t timeout,
                            tern_status_t* status);

/* Retires one request, passing over NULL handles. If all are NULL, `index` becomes `count`. */
tern_result_t tern_wait_any(tern_endpoint_t* endpoint, size_t count, tern_request_t** requests, size_t* index,
                            tern_status_t* status);
tern_result_t tern_test_any(tern_endpoint_t* endpoint, size_t count, tern_request_t** requests, size_t* index,
                            tern_status_t* status);
tern_result_t tern_wait_any_for(tern_endpoint_t* endpoint, size_t count, tern_request_t** requests,
                                int64_t timeout, size_t* index, tern_status_t* status);

/* Retires all the requests or none. Returns the first error among them, else TERN_OK. */
tern_result_t tern_wait_all(tern_endpoint_t* endpoint, size_t count, tern_request_t** requests,
                            tern_status_t* statuses);
tern_result_t tern_test_all(tern_endpoint_t* endpoint, size_t count, tern_request_t** requests,
                            tern_status_t* statuses);
tern_result_t tern_wait_all_for(tern_endpoint_t* endpoint, size_t count, tern_request_t** requests,
                                int64_t timeout, tern_status_t* statuses);

/* Like tern_test, but never retires the request. */
tern_result_t tern_get_status(tern_endpoint_t* endpoint, tern_request_t* request, tern_status_t* status);

/* Gives the oldest entry of the completed queue without retiring it, or returns TERN_PENDING. */
tern_result_t tern_ipeek(tern_endpoint_t* endpoint, tern_request_t** request, tern_status_t* status);

/* Retires up to `capacity` of the oldest completed requests, whose handles must not be used again.
 * Returns TERN_OK, with each request's result in its status, or TERN_PENDING with a count of 0. */
tern_result_t tern_reap(tern_endpoint_t* endpoint, size_t capacity, int64_t timeout, tern_status_t* statuses,
                        size_t* count);

/* Asks to cancel a receive or send that has not been matched. The request must still be retired:
 * its result is TERN_CANCELLED, or else it completed as if this had not been called. */
tern_result_t tern_cancel(tern_endpoint_t* endpoint, tern_request_t* request);

/* Gives up the handle. The operation goes on, and closing the endpoint waits for such a send. */
tern_result_t tern_detach(tern_endpoint_t* endpoint, tern_request_t** request);

/* The same for a request that is not NULL, and calls `callback` once when the operation ends: at once, later
 * in any thread, or with TERN_CANCELLED when the endpoint is freed. It may call only tern_error_message and
 * tern_abort. */
typedef void (*tern_callback_t)(void* argument, const tern_status_t* status);
tern_result_t tern_detach_then(tern_endpoint_t* endpoint, tern_request_t** request, tern_callback_t callback,
                               void* argument);

/* Moves whatever can move now. Never required: a helper thread does it while the program is away. */
tern_result_t tern_progress(tern_endpoint_t* endpoint);

/* For event loops. Gives a descriptor, always the same and owned by the endpoint, that is readable once
 * the completed queue is not empty or an unexpected message has arrived since the call before. Call it before
 * each sleep. */
tern_result_t tern_arm(tern_endpoint_t* endpoint, int* descriptor);

/* ---- Registered memory ---- */

/* Prepares a buffer that the program will reuse, so that an RDMA adapter need not register it for each
 * transfer. It must stay mapped, and is open to the whole job, until it is released by its start address. */
tern_result_t tern_register_memory(tern_endpoint_t* endpoint, void* buffer, size_t length);
tern_result_t tern_release_memory(tern_endpoint_t* endpoint, void* buffer);

/* ---- Options and statistics ---- */

/* Names are those of the environment variables, in any letter case, with or without "TERN_". */
tern_result_t tern_get_option(tern_endpoint_t* endpoint, const char* name, char* value, size_t capacity);

/* Refuses a setting that is fixed once the endpoint is open: give that to tern_init or tern_open. */
tern_result_t tern_set_option(tern_endpoint_t* endpoint, const char* name, const char* value);

typedef struct tern_stat {
    const char* name; /* such as "packets_resent" */
    const char* help;
    uint64_t value;
} tern_stat_t;

/* Fills in up to `capacity` counters, and sets `count` to how many there are. */
tern_result_t tern_get_stats(tern_endpoint_t* endpoint, tern_stat_t* stats, size_t capacity, size_t* count);

/* ---- Inspection ---- */

typedef struct tern_setting_info {
    const char* name; /* such as "TERN_LOG" */
    const char* value;
    const char* default_value;
    const char* accepts; /* such as "a size from 0 to 1MiB" */
    const char* help;
    int live; /* whether tern_set_option may change it */
} tern_setting_info_t;

typedef struct tern_device_info {
    const char* name;      /* as TERN_DEVICES spells it */
    const char* transport; /* "verbs" or "udp" */
    const char* link;      /* its kind, state and MTU */
    const char* const* addresses;
    size_t address_count;
    int distance; /* from this process's cores: lower is nearer; -1 if it played no part */
    int chosen;
    const char* reason; /* why it is chosen, or why not */
} tern_device_info_t;

typedef enum tern_verdict {
    TERN_VERDICT_OK,
    TERN_VERDICT_WARNING, /* Jobs run, but slower than they could or not as was meant. */
    TERN_VERDICT_ERROR    /* A job would fail. */
} tern_verdict_t;

typedef struct tern_check {
    const char* subject; /* such as "locked memory" */
    tern_verdict_t verdict;
    const char* finding;
    const char* fix; /* empty if there is nothing to do */
} tern_check_t;

typedef struct tern_survey {
    const char* build; /* the compiler, and the libraries that Tern uses */
    const tern_setting_info_t* settings;
    size_t setting_count;
    const tern_device_info_t* devices;
    size_t device_count;
    const tern_check_t* checks;
    size_t check_count;
} tern_survey_t;

/* Finds what an endpoint opened with these options would find, and opens one for a moment to be sure.
 * A bad value of a setting is not an error here: it keeps its default, and a check reports it. */
tern_result_t tern_inspect(const char* const* options, tern_survey_t** survey);
void tern_free_survey(tern_survey_t* survey);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
