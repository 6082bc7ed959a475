/* The MPI calls that Tern implements. Include <mpi.h>, which explains the macros. */
/* clang-format off */
/* NOLINTBEGIN: the standard fixes all of this. */

/* Runs of parameters that many calls share. */
#define TERN_IN const void* sendbuf, TERN_COUNT sendcount, MPI_Datatype sendtype
#define TERN_OUT void* recvbuf, TERN_COUNT recvcount, MPI_Datatype recvtype
#define TERN_IN_V const void* sendbuf, const TERN_COUNT* sendcounts, const TERN_DISP* senddispls
#define TERN_OUT_V void* recvbuf, const TERN_COUNT* recvcounts, const TERN_DISP* recvdispls
#define TERN_REDUCE(counts) const void* sendbuf, void* recvbuf, counts, MPI_Datatype type, MPI_Op op
#define TERN_SEND TERN_IN, int dest, int tag, MPI_Comm comm
#define TERN_FROM int source, int recvtag, MPI_Comm comm
#define TERN_DERIVE MPI_Datatype oldtype, MPI_Datatype* newtype

/* ---- The environment ---- */

TERN_CALL(Init, (int* argc, char*** argv))
TERN_CALL(Init_thread, (int* argc, char*** argv, int required, int* provided))
TERN_CALL(Finalize, (void))
TERN_CALL(Abort, (MPI_Comm comm, int status))
TERN_CALL(Initialized, (int* flag))
TERN_CALL(Finalized, (int* flag))
TERN_CALL(Query_thread, (int* provided))
TERN_CALL(Is_thread_main, (int* flag))
TERN_CALL(Get_version, (int* version, int* subversion))
TERN_CALL(Get_library_version, (char* version, int* length))
TERN_CALL(Get_processor_name, (char* name, int* length))
TERN_CALL(Abi_get_version, (int* major, int* minor))
TERN_CALL(Abi_get_info, (MPI_Info* info))
TERN_CALL(Alloc_mem, (MPI_Aint size, MPI_Info info, void* baseptr))
TERN_CALL(Free_mem, (void* base))
TERN_CALL(Pcontrol, (int level, ...))
TERN_VALUE(double, Wtime, (void))
TERN_VALUE(double, Wtick, (void))

#define TERN_CONVERT(kind, handle) TERN_CALL(kind##_toint, (handle)) TERN_VALUE(handle, kind##_fromint, (int))
TERN_CONVERT(Comm, MPI_Comm) TERN_CONVERT(Errhandler, MPI_Errhandler) TERN_CONVERT(File, MPI_File)
TERN_CONVERT(Group, MPI_Group) TERN_CONVERT(Info, MPI_Info) TERN_CONVERT(Message, MPI_Message)
TERN_CONVERT(Op, MPI_Op) TERN_CONVERT(Request, MPI_Request) TERN_CONVERT(Session, MPI_Session)
TERN_CONVERT(Type, MPI_Datatype) TERN_CONVERT(Win, MPI_Win)

/* ---- Errors ---- */

TERN_CALL(Comm_create_errhandler, (MPI_Comm_errhandler_function* function, MPI_Errhandler* handler))
TERN_CALL(Comm_set_errhandler, (MPI_Comm comm, MPI_Errhandler handler))
TERN_CALL(Comm_get_errhandler, (MPI_Comm comm, MPI_Errhandler* handler))
TERN_CALL(Comm_call_errhandler, (MPI_Comm comm, int code))
TERN_CALL(Errhandler_free, (MPI_Errhandler* handler))
TERN_CALL(Error_class, (int code, int* error_class))
TERN_CALL(Error_string, (int code, char* text, int* length))
TERN_CALL(Add_error_class, (int* error_class))
TERN_CALL(Add_error_code, (int error_class, int* code))
TERN_CALL(Add_error_string, (int code, const char* text))
TERN_CALL(Remove_error_class, (int error_class))
TERN_CALL(Remove_error_code, (int code))
TERN_CALL(Remove_error_string, (int code))

/* ---- Info objects ---- */

TERN_CALL(Info_create, (MPI_Info* info))
TERN_CALL(Info_create_env, (int argc, char** argv, MPI_Info* info))
TERN_CALL(Info_dup, (MPI_Info info, MPI_Info* newinfo))
TERN_CALL(Info_free, (MPI_Info* info))
TERN_CALL(Info_set, (MPI_Info info, const char* key, const char* value))
TERN_CALL(Info_delete, (MPI_Info info, const char* key))
TERN_CALL(Info_get, (MPI_Info info, const char* key, int length, char* value, int* flag))
TERN_CALL(Info_get_string, (MPI_Info info, const char* key, int* capacity, char* value, int* flag))
TERN_CALL(Info_get_valuelen, (MPI_Info info, const char* key, int* length, int* flag))
TERN_CALL(Info_get_nkeys, (MPI_Info info, int* count))
TERN_CALL(Info_get_nthkey, (MPI_Info info, int n, char* key))

/* ---- Point to point ---- */

TERN_SIZED(Send, (TERN_SEND))
TERN_SIZED(Ssend, (TERN_SEND))
TERN_SIZED(Bsend, (TERN_SEND))
TERN_SIZED(Rsend, (TERN_SEND))
TERN_SIZED(Isend, (TERN_SEND, MPI_Request* request))
TERN_SIZED(Issend, (TERN_SEND, MPI_Request* request))
TERN_SIZED(Ibsend, (TERN_SEND, MPI_Request* request))
TERN_SIZED(Irsend, (TERN_SEND, MPI_Request* request))
TERN_SIZED(Send_init, (TERN_SEND, MPI_Request* request))
TERN_SIZED(Ssend_init, (TERN_SEND, MPI_Request* request))
TERN_SIZED(Bsend_init, (TERN_SEND, MPI_Request* request))
TERN_SIZED(Rsend_init, (TERN_SEND, MPI_Request* request))
TERN_SIZED(Recv, (TERN_OUT, TERN_FROM, MPI_Status* status))
TERN_SIZED(Irecv, (TERN_OUT, TERN_FROM, MPI_Request* request))
TERN_SIZED(Recv_init, (TERN_OUT, TERN_FROM, MPI_Request* request))
TERN_SIZED(Sendrecv, (TERN_IN, int dest, int sendtag, TERN_OUT, TERN_FROM, MPI_Status* status))
TERN_SIZED(Isendrecv, (TERN_IN, int dest, int sendtag, TERN_OUT, TERN_FROM, MPI_Request* request))
TERN_SIZED(Sendrecv_replace, (TERN_OUT, int dest, int sendtag, TERN_FROM, MPI_Status* status))
TERN_SIZED(Isendrecv_replace, (TERN_OUT, int dest, int sendtag, TERN_FROM, MPI_Request* request))
TERN_CALL(Probe, (TERN_FROM, MPI_Status* status))
TERN_CALL(Iprobe, (TERN_FROM, int* flag, MPI_Status* status))
TERN_CALL(Mprobe, (TERN_FROM, MPI_Message* message, MPI_Status* status))
TERN_CALL(Improbe, (TERN_FROM, int* flag, MPI_Message* message, MPI_Status* status))
TERN_SIZED(Mrecv, (TERN_OUT, MPI_Message* message, MPI_Status* status))
TERN_SIZED(Imrecv, (TERN_OUT, MPI_Message* message, MPI_Request* request))

TERN_SIZED(Buffer_attach, (void* buffer, TERN_COUNT size))
TERN_SIZED(Buffer_detach, (void* buffer_address, TERN_COUNT* size))
TERN_CALL(Buffer_flush, (void))
TERN_CALL(Buffer_iflush, (MPI_Request* request))
TERN_SIZED(Comm_attach_buffer, (MPI_Comm comm, void* buffer, TERN_COUNT size))
TERN_SIZED(Comm_detach_buffer, (MPI_Comm comm, void* buffer_address, TERN_COUNT* size))
TERN_CALL(Comm_flush_buffer, (MPI_Comm comm))
TERN_CALL(Comm_iflush_buffer, (MPI_Comm comm, MPI_Request* request))

/* ---- Requests and statuses ---- */

TERN_CALL(Start, (MPI_Request* request))
TERN_CALL(Startall, (int count, MPI_Request* requests))
TERN_CALL(Wait, (MPI_Request* request, MPI_Status* status))
TERN_CALL(Test, (MPI_Request* request, int* flag, MPI_Status* status))
TERN_CALL(Waitall, (int count, MPI_Request* requests, MPI_Status* statuses))
TERN_CALL(Testall, (int count, MPI_Request* requests, int* flag, MPI_Status* statuses))
TERN_CALL(Waitany, (int count, MPI_Request* requests, int* which, MPI_Status* status))
TERN_CALL(Testany, (int count, MPI_Request* requests, int* which, int* flag, MPI_Status* status))
TERN_CALL(Waitsome, (int count, MPI_Request* requests, int* outcount, int* which, MPI_Status* statuses))
TERN_CALL(Testsome, (int count, MPI_Request* requests, int* outcount, int* which, MPI_Status* statuses))
TERN_CALL(Request_get_status, (MPI_Request request, int* flag, MPI_Status* status))
TERN_CALL(Request_get_status_all, (int count, const MPI_Request* requests, int* flag, MPI_Status* statuses))
TERN_CALL(Request_get_status_any, (int count, const MPI_Request* requests, int* which, int* flag, MPI_Status*))
TERN_CALL(Request_get_status_some, (int count, const MPI_Request*, int* outcount, int* which, MPI_Status*))
TERN_CALL(Request_free, (MPI_Request* request))
TERN_CALL(Cancel, (MPI_Request* request))

TERN_CALL(Test_cancelled, (const MPI_Status* status, int* flag))
TERN_SIZED(Get_count, (const MPI_Status* status, MPI_Datatype type, TERN_COUNT* count))
TERN_SIZED(Get_elements, (const MPI_Status* status, MPI_Datatype type, TERN_COUNT* count))
TERN_CALL(Get_elements_x, (const MPI_Status* status, MPI_Datatype type, MPI_Count* count))
TERN_SIZED(Status_set_elements, (MPI_Status* status, MPI_Datatype type, TERN_COUNT count))
TERN_CALL(Status_set_elements_x, (MPI_Status* status, MPI_Datatype type, MPI_Count count))
TERN_CALL(Status_set_cancelled, (MPI_Status* status, int flag))
TERN_CALL(Status_get_source, (const MPI_Status* status, int* source))
TERN_CALL(Status_get_tag, (const MPI_Status* status, int* tag))
TERN_CALL(Status_get_error, (const MPI_Status* status, int* code))
TERN_CALL(Status_set_source, (MPI_Status* status, int source))
TERN_CALL(Status_set_tag, (MPI_Status* status, int tag))
TERN_CALL(Status_set_error, (MPI_Status* status, int code))

/* ---- Collectives ---- */

/* The second name is that of the nonblocking form, for mpi_unsupported.h. */
#define TERN_COLLECTIVES(X) \
    X(Bcast, Ibcast, TERN_OUT, int root) \
    X(Gather, Igather, TERN_IN, TERN_OUT, int root) \
    X(Gatherv, Igatherv, TERN_IN, TERN_OUT_V, MPI_Datatype recvtype, int root) \
    X(Scatter, Iscatter, TERN_IN, TERN_OUT, int root) \
    X(Scatterv, Iscatterv, TERN_IN_V, MPI_Datatype sendtype, TERN_OUT, int root) \
    X(Allgather, Iallgather, TERN_IN, TERN_OUT) \
    X(Allgatherv, Iallgatherv, TERN_IN, TERN_OUT_V, MPI_Datatype recvtype) \
    X(Alltoall, Ialltoall, TERN_IN, TERN_OUT) \
    X(Alltoallv, Ialltoallv, TERN_IN_V, MPI_Datatype sendtype, TERN_OUT_V, MPI_Datatype recvtype) \
    X(Alltoallw, Ialltoallw, TERN_IN_V, const MPI_Datatype* sendtypes, TERN_OUT_V, const MPI_Datatype* recvtypes) \
    X(Reduce, Ireduce, TERN_REDUCE(TERN_COUNT count), int root) \
    X(Allreduce, Iallreduce, TERN_REDUCE(TERN_COUNT count)) \
    X(Reduce_scatter, Ireduce_scatter, TERN_REDUCE(const TERN_COUNT* recvcounts)) \
    X(Reduce_scatter_block, Ireduce_scatter_block, TERN_REDUCE(TERN_COUNT recvcount)) \
    X(Scan, Iscan, TERN_REDUCE(TERN_COUNT count)) \
    X(Exscan, Iexscan, TERN_REDUCE(TERN_COUNT count))
#define TERN_BLOCKING(name, nonblocking, ...) TERN_SIZED(name, (__VA_ARGS__, MPI_Comm comm))
TERN_COLLECTIVES(TERN_BLOCKING)
TERN_CALL(Barrier, (MPI_Comm comm))
TERN_SIZED(Reduce_local, (TERN_REDUCE(TERN_COUNT count)))

#define TERN_USER_FUNCTION(count) void (*function)(void*, void*, count*, MPI_Datatype*)
TERN_SIZED(Op_create, (TERN_USER_FUNCTION(TERN_COUNT), int commutes, MPI_Op* op))
TERN_CALL(Op_commutative, (MPI_Op op, int* commutes))
TERN_CALL(Op_free, (MPI_Op* op))

/* ---- Groups and communicators ---- */

TERN_CALL(Group_size, (MPI_Group group, int* size))
TERN_CALL(Group_rank, (MPI_Group group, int* rank))
TERN_CALL(Group_translate_ranks, (MPI_Group from, int n, const int* ranks, MPI_Group to, int* translated))
TERN_CALL(Group_compare, (MPI_Group first, MPI_Group second, int* result))
TERN_CALL(Group_union, (MPI_Group first, MPI_Group second, MPI_Group* newgroup))
TERN_CALL(Group_intersection, (MPI_Group first, MPI_Group second, MPI_Group* newgroup))
TERN_CALL(Group_difference, (MPI_Group first, MPI_Group second, MPI_Group* newgroup))
TERN_CALL(Group_incl, (MPI_Group group, int n, const int* ranks, MPI_Group* newgroup))
TERN_CALL(Group_excl, (MPI_Group group, int n, const int* ranks, MPI_Group* newgroup))
TERN_CALL(Group_range_incl, (MPI_Group group, int n, int ranges[][3], MPI_Group* newgroup))
TERN_CALL(Group_range_excl, (MPI_Group group, int n, int ranges[][3], MPI_Group* newgroup))
TERN_CALL(Group_free, (MPI_Group* group))

TERN_CALL(Comm_size, (MPI_Comm comm, int* size))
TERN_CALL(Comm_rank, (MPI_Comm comm, int* rank))
TERN_CALL(Comm_group, (MPI_Comm comm, MPI_Group* group))
TERN_CALL(Comm_compare, (MPI_Comm first, MPI_Comm second, int* result))
TERN_CALL(Comm_test_inter, (MPI_Comm comm, int* flag))
TERN_CALL(Comm_get_parent, (MPI_Comm* parent))
TERN_CALL(Comm_dup, (MPI_Comm comm, MPI_Comm* newcomm))
TERN_CALL(Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm* newcomm))
TERN_CALL(Comm_split, (MPI_Comm comm, int color, int key, MPI_Comm* newcomm))
TERN_CALL(Comm_split_type, (MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm* newcomm))
TERN_CALL(Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm* newcomm))
TERN_CALL(Comm_create_group, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* newcomm))
TERN_CALL(Intercomm_create, (MPI_Comm comm, int leader, MPI_Comm bridge, int remote_leader, int tag, MPI_Comm*))
TERN_CALL(Intercomm_merge, (MPI_Comm comm, int high, MPI_Comm* newcomm))
TERN_CALL(Comm_remote_size, (MPI_Comm comm, int* size))
TERN_CALL(Comm_remote_group, (MPI_Comm comm, MPI_Group* group))
TERN_CALL(Comm_free, (MPI_Comm* comm))
TERN_CALL(Comm_set_info, (MPI_Comm comm, MPI_Info info))
TERN_CALL(Comm_get_info, (MPI_Comm comm, MPI_Info* info))

TERN_CALL(Dims_create, (int nodes, int ndims, int* dims))
TERN_CALL(Cart_create, (MPI_Comm comm, int ndims, const int* dims, const int* periods, int reorder, MPI_Comm*))
TERN_CALL(Cart_sub, (MPI_Comm comm, const int* remain_dims, MPI_Comm* newcomm))
TERN_CALL(Cart_map, (MPI_Comm comm, int ndims, const int* dims, const int* periods, int* newrank))
TERN_CALL(Cart_get, (MPI_Comm comm, int maxdims, int* dims, int* periods, int* coords))
TERN_CALL(Cart_rank, (MPI_Comm comm, const int* coords, int* rank))
TERN_CALL(Cart_coords, (MPI_Comm comm, int rank, int maxdims, int* coords))
TERN_CALL(Cart_shift, (MPI_Comm comm, int direction, int displacement, int* source, int* dest))
TERN_CALL(Cartdim_get, (MPI_Comm comm, int* ndims))
TERN_CALL(Topo_test, (MPI_Comm comm, int* topology))

/* ---- Names and attributes ---- */

#define TERN_LABELS(kind, object) \
    TERN_CALL(kind##_set_name, (object, const char* name)) \
    TERN_CALL(kind##_get_name, (object, char* name, int* length)) \
    TERN_CALL(kind##_create_keyval, \
              (MPI_##kind##_copy_attr_function*, MPI_##kind##_delete_attr_function*, int* key, void* state)) \
    TERN_CALL(kind##_free_keyval, (int* key)) \
    TERN_CALL(kind##_set_attr, (object, int key, void* value)) \
    TERN_CALL(kind##_get_attr, (object, int key, void* value, int* flag)) \
    TERN_CALL(kind##_delete_attr, (object, int key))
TERN_LABELS(Comm, MPI_Comm comm)
TERN_LABELS(Type, MPI_Datatype type)
TERN_CALL(Keyval_create, (MPI_Copy_function* on_copy, MPI_Delete_function* on_delete, int* key, void* state))
TERN_CALL(Keyval_free, (int* key))
TERN_CALL(Attr_put, (MPI_Comm comm, int key, void* value))
TERN_CALL(Attr_get, (MPI_Comm comm, int key, void* value, int* flag))
TERN_CALL(Attr_delete, (MPI_Comm comm, int key))

/* ---- Datatypes ---- */

TERN_SIZED(Type_contiguous, (TERN_COUNT count, TERN_DERIVE))
TERN_SIZED(Type_vector, (TERN_COUNT count, TERN_COUNT length, TERN_COUNT stride, TERN_DERIVE))
TERN_SIZED(Type_create_hvector, (TERN_COUNT count, TERN_COUNT length, TERN_BYTES stride, TERN_DERIVE))
TERN_SIZED(Type_indexed, (TERN_COUNT count, const TERN_COUNT* lengths, const TERN_COUNT* displs, TERN_DERIVE))
TERN_SIZED(Type_create_hindexed, (TERN_COUNT, const TERN_COUNT* lengths, const TERN_BYTES* displs, TERN_DERIVE))
TERN_SIZED(Type_create_indexed_block, (TERN_COUNT, TERN_COUNT length, const TERN_COUNT* displs, TERN_DERIVE))
TERN_SIZED(Type_create_hindexed_block, (TERN_COUNT, TERN_COUNT length, const TERN_BYTES* displs, TERN_DERIVE))
TERN_SIZED(Type_create_struct, (TERN_COUNT count, const TERN_COUNT* lengths, const TERN_BYTES* displs,
                                const MPI_Datatype* types, MPI_Datatype* newtype))
TERN_SIZED(Type_create_subarray, (int ndims, const TERN_COUNT* sizes, const TERN_COUNT* subsizes,
                                  const TERN_COUNT* starts, int order, TERN_DERIVE))
TERN_SIZED(Type_create_darray, (int size, int rank, int ndims, const TERN_COUNT* sizes, const int* distributions,
                                const int* blocks, const int* processes, int order, TERN_DERIVE))
TERN_SIZED(Type_create_resized, (MPI_Datatype oldtype, TERN_BYTES lb, TERN_BYTES extent, MPI_Datatype* newtype))
TERN_CALL(Type_dup, (TERN_DERIVE))
TERN_CALL(Type_commit, (MPI_Datatype* type))
TERN_CALL(Type_free, (MPI_Datatype* type))
TERN_CALL(Type_match_size, (int type_class, int size, MPI_Datatype* type))
TERN_CALL(Type_get_value_index, (MPI_Datatype value_type, MPI_Datatype index_type, MPI_Datatype* pair_type))
TERN_SIZED(Type_size, (MPI_Datatype type, TERN_COUNT* size))
TERN_CALL(Type_size_x, (MPI_Datatype type, MPI_Count* size))
TERN_SIZED(Type_get_extent, (MPI_Datatype type, TERN_BYTES* lb, TERN_BYTES* extent))
TERN_CALL(Type_get_extent_x, (MPI_Datatype type, MPI_Count* lb, MPI_Count* extent))
TERN_SIZED(Type_get_true_extent, (MPI_Datatype type, TERN_BYTES* lb, TERN_BYTES* extent))
TERN_CALL(Type_get_true_extent_x, (MPI_Datatype type, MPI_Count* lb, MPI_Count* extent))
TERN_CALL(Type_get_envelope, (MPI_Datatype type, int* integers, int* addresses, int* types, int* combiner))
TERN_CALL(Type_get_envelope_c, (MPI_Datatype type, MPI_Count* integers, MPI_Count* addresses, MPI_Count* counts,
                                MPI_Count* types, int* combiner))
TERN_CALL(Type_get_contents, (MPI_Datatype type, int, int, int, int* integers, MPI_Aint* addresses, MPI_Datatype*))
TERN_CALL(Type_get_contents_c, (MPI_Datatype type, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int* integers,
                                MPI_Aint* addresses, MPI_Count* counts, MPI_Datatype* types))
TERN_SIZED(Pack, (TERN_IN, void* packed, TERN_COUNT size, TERN_COUNT* position, MPI_Comm comm))
TERN_SIZED(Unpack, (const void* packed, TERN_COUNT size, TERN_COUNT* position, TERN_OUT, MPI_Comm comm))
TERN_SIZED(Pack_size, (TERN_COUNT count, MPI_Datatype type, MPI_Comm comm, TERN_COUNT* size))
TERN_CALL(Get_address, (const void* location, MPI_Aint* address))
TERN_VALUE(MPI_Aint, Aint_add, (MPI_Aint base, MPI_Aint displacement))
TERN_VALUE(MPI_Aint, Aint_diff, (MPI_Aint first, MPI_Aint second))

/* NOLINTEND */
