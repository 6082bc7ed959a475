/* The MPI calls that Tern does not implement. Include <mpi.h>, which explains the macros.
 * A program may mention them; calling one raises MPI_ERR_UNSUPPORTED_OPERATION on its `comm`, if it has one.
 * An MPI library that runs over Tern's libfabric provider has them all.
 */
/* clang-format off */
/* NOLINTBEGIN: the standard fixes all of this. */

/* ---- Nonblocking, persistent and neighbourhood collectives ---- */

#define TERN_DEFERRED(name, nonblocking, ...) \
    TERN_SIZED(nonblocking, (__VA_ARGS__, MPI_Comm comm, MPI_Request*)) \
    TERN_SIZED(name##_init, (__VA_ARGS__, MPI_Comm comm, MPI_Info, MPI_Request*))
#define TERN_NEIGHBOR(name, ...) \
    TERN_SIZED(Neighbor_##name, (__VA_ARGS__, MPI_Comm comm)) \
    TERN_DEFERRED(Neighbor_##name, Ineighbor_##name, __VA_ARGS__)
TERN_COLLECTIVES(TERN_DEFERRED)
TERN_CALL(Ibarrier, (MPI_Comm comm, MPI_Request*)) TERN_CALL(Barrier_init, (MPI_Comm comm, MPI_Info, MPI_Request*))
TERN_NEIGHBOR(allgather, TERN_IN, TERN_OUT) TERN_NEIGHBOR(allgatherv, TERN_IN, TERN_OUT_V, MPI_Datatype)
TERN_NEIGHBOR(alltoall, TERN_IN, TERN_OUT) TERN_NEIGHBOR(alltoallv, TERN_IN_V, MPI_Datatype, TERN_OUT_V, MPI_Datatype)
TERN_NEIGHBOR(alltoallw, const void*, const TERN_COUNT*, const MPI_Aint*, const MPI_Datatype*,
              void*, const TERN_COUNT*, const MPI_Aint*, const MPI_Datatype*)
TERN_CALL(Comm_idup, (MPI_Comm comm, MPI_Comm*, MPI_Request*))
TERN_CALL(Comm_idup_with_info, (MPI_Comm comm, MPI_Info, MPI_Comm*, MPI_Request*))

/* ---- Graph topologies ---- */

TERN_CALL(Graph_create, (MPI_Comm comm, int, const int*, const int*, int, MPI_Comm*))
TERN_CALL(Graph_get, (MPI_Comm comm, int, int, int*, int*)) TERN_CALL(Graphdims_get, (MPI_Comm comm, int*, int*))
TERN_CALL(Graph_map, (MPI_Comm comm, int, const int*, const int*, int*))
TERN_CALL(Graph_neighbors, (MPI_Comm comm, int, int, int*)) TERN_CALL(Graph_neighbors_count, (MPI_Comm comm, int, int*))
TERN_CALL(Dist_graph_create, (MPI_Comm comm, int, const int*, const int*, const int*, const int*, MPI_Info, int, MPI_Comm*))
TERN_CALL(Dist_graph_create_adjacent,
          (MPI_Comm comm, int, const int*, const int*, int, const int*, const int*, MPI_Info, int, MPI_Comm*))
TERN_CALL(Dist_graph_neighbors, (MPI_Comm comm, int, int*, int*, int, int*, int*))
TERN_CALL(Dist_graph_neighbors_count, (MPI_Comm comm, int*, int*, int*))

/* ---- Partitioned and generalized requests ---- */

TERN_CALL(Psend_init, (const void*, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm comm, MPI_Info, MPI_Request*))
TERN_CALL(Precv_init, (void*, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm comm, MPI_Info, MPI_Request*))
TERN_CALL(Pready, (int, MPI_Request)) TERN_CALL(Pready_list, (int, const int*, MPI_Request))
TERN_CALL(Pready_range, (int, int, MPI_Request)) TERN_CALL(Parrived, (MPI_Request, int, int*))
TERN_CALL(Grequest_start, (MPI_Grequest_query_function*, MPI_Grequest_free_function*, MPI_Grequest_cancel_function*,
                           void*, MPI_Request*))
TERN_CALL(Grequest_complete, (MPI_Request))

/* ---- Spawning and sessions ---- */

#define TERN_ERRHANDLERS(kind) \
    TERN_CALL(kind##_create_errhandler, (MPI_##kind##_errhandler_function*, MPI_Errhandler*)) \
    TERN_CALL(kind##_set_errhandler, (MPI_##kind, MPI_Errhandler)) \
    TERN_CALL(kind##_get_errhandler, (MPI_##kind, MPI_Errhandler*)) \
    TERN_CALL(kind##_call_errhandler, (MPI_##kind, int))
TERN_CALL(Comm_spawn, (const char*, char**, int, MPI_Info, int, MPI_Comm comm, MPI_Comm*, int*))
TERN_CALL(Comm_spawn_multiple, (int, char**, char***, const int*, const MPI_Info*, int, MPI_Comm comm, MPI_Comm*, int*))
TERN_CALL(Comm_accept, (const char*, MPI_Info, int, MPI_Comm comm, MPI_Comm*))
TERN_CALL(Comm_connect, (const char*, MPI_Info, int, MPI_Comm comm, MPI_Comm*))
TERN_CALL(Comm_disconnect, (MPI_Comm*)) TERN_CALL(Comm_join, (int, MPI_Comm*))
TERN_CALL(Open_port, (MPI_Info, char*)) TERN_CALL(Close_port, (const char*))
TERN_CALL(Publish_name, (const char*, MPI_Info, const char*)) TERN_CALL(Lookup_name, (const char*, MPI_Info, char*))
TERN_CALL(Unpublish_name, (const char*, MPI_Info, const char*))
TERN_CALL(Session_init, (MPI_Info, MPI_Errhandler, MPI_Session*)) TERN_CALL(Session_finalize, (MPI_Session*))
TERN_CALL(Session_get_info, (MPI_Session, MPI_Info*)) TERN_CALL(Session_get_num_psets, (MPI_Session, MPI_Info, int*))
TERN_CALL(Session_get_nth_pset, (MPI_Session, MPI_Info, int, int*, char*))
TERN_CALL(Session_get_pset_info, (MPI_Session, const char*, MPI_Info*))
TERN_SIZED(Session_attach_buffer, (MPI_Session, void*, TERN_COUNT))
TERN_SIZED(Session_detach_buffer, (MPI_Session, void*, TERN_COUNT*))
TERN_CALL(Session_flush_buffer, (MPI_Session)) TERN_CALL(Session_iflush_buffer, (MPI_Session, MPI_Request*))
TERN_ERRHANDLERS(Session)
TERN_CALL(Group_from_session_pset, (MPI_Session, const char*, MPI_Group*))
TERN_CALL(Comm_create_from_group, (MPI_Group, const char*, MPI_Info, MPI_Errhandler, MPI_Comm*))
TERN_CALL(Intercomm_create_from_groups, (MPI_Group, int, MPI_Group, int, const char*, MPI_Info, MPI_Errhandler, MPI_Comm*))
TERN_CALL(Get_hw_resource_info, (MPI_Info*))

/* ---- One-sided communication ---- */

#define TERN_TARGET int, MPI_Aint, TERN_COUNT, MPI_Datatype
#define TERN_ACCESS(name, with_request, ...) \
    TERN_SIZED(name, (__VA_ARGS__, MPI_Win)) TERN_SIZED(with_request, (__VA_ARGS__, MPI_Win, MPI_Request*))
TERN_ACCESS(Put, Rput, TERN_IN, TERN_TARGET) TERN_ACCESS(Get, Rget, TERN_OUT, TERN_TARGET)
TERN_ACCESS(Accumulate, Raccumulate, TERN_IN, TERN_TARGET, MPI_Op)
TERN_ACCESS(Get_accumulate, Rget_accumulate, TERN_IN, TERN_OUT, TERN_TARGET, MPI_Op)
TERN_CALL(Fetch_and_op, (const void*, void*, MPI_Datatype, int, MPI_Aint, MPI_Op, MPI_Win))
TERN_CALL(Compare_and_swap, (const void*, const void*, void*, MPI_Datatype, int, MPI_Aint, MPI_Win))
TERN_SIZED(Win_create, (void*, MPI_Aint, TERN_DISP, MPI_Info, MPI_Comm comm, MPI_Win*))
TERN_SIZED(Win_allocate, (MPI_Aint, TERN_DISP, MPI_Info, MPI_Comm comm, void*, MPI_Win*))
TERN_SIZED(Win_allocate_shared, (MPI_Aint, TERN_DISP, MPI_Info, MPI_Comm comm, void*, MPI_Win*))
TERN_SIZED(Win_shared_query, (MPI_Win, int, MPI_Aint*, TERN_DISP*, void*))
TERN_CALL(Win_create_dynamic, (MPI_Info, MPI_Comm comm, MPI_Win*)) TERN_CALL(Win_free, (MPI_Win*))
TERN_CALL(Win_attach, (MPI_Win, void*, MPI_Aint)) TERN_CALL(Win_detach, (MPI_Win, const void*))
TERN_CALL(Win_fence, (int, MPI_Win)) TERN_CALL(Win_sync, (MPI_Win)) TERN_CALL(Win_test, (MPI_Win, int*))
TERN_CALL(Win_post, (MPI_Group, int, MPI_Win)) TERN_CALL(Win_start, (MPI_Group, int, MPI_Win))
TERN_CALL(Win_complete, (MPI_Win)) TERN_CALL(Win_wait, (MPI_Win))
TERN_CALL(Win_lock, (int, int, int, MPI_Win)) TERN_CALL(Win_lock_all, (int, MPI_Win))
TERN_CALL(Win_unlock, (int, MPI_Win)) TERN_CALL(Win_unlock_all, (MPI_Win))
TERN_CALL(Win_flush, (int, MPI_Win)) TERN_CALL(Win_flush_all, (MPI_Win))
TERN_CALL(Win_flush_local, (int, MPI_Win)) TERN_CALL(Win_flush_local_all, (MPI_Win))
TERN_CALL(Win_get_group, (MPI_Win, MPI_Group*))
TERN_CALL(Win_get_info, (MPI_Win, MPI_Info*)) TERN_CALL(Win_set_info, (MPI_Win, MPI_Info))
TERN_LABELS(Win, MPI_Win) TERN_ERRHANDLERS(Win)

/* ---- Files and external representations ---- */

#define TERN_FILE_ACCESS(verb, ...) \
    TERN_SIZED(File_##verb, (MPI_File, __VA_ARGS__, MPI_Status*)) \
    TERN_SIZED(File_i##verb, (MPI_File, __VA_ARGS__, MPI_Request*))
#define TERN_FILE_SPLIT(verb, buffer, ...) \
    TERN_SIZED(File_##verb##_begin, (MPI_File, __VA_ARGS__)) TERN_CALL(File_##verb##_end, (MPI_File, buffer, MPI_Status*))
#define TERN_FILE_VERB(verb, buffer, data) \
    TERN_FILE_ACCESS(verb, data) TERN_FILE_ACCESS(verb##_all, data) TERN_FILE_ACCESS(verb##_shared, data) \
    TERN_FILE_ACCESS(verb##_at, MPI_Offset, data) TERN_FILE_ACCESS(verb##_at_all, MPI_Offset, data) \
    TERN_SIZED(File_##verb##_ordered, (MPI_File, data, MPI_Status*)) TERN_FILE_SPLIT(verb##_ordered, buffer, data) \
    TERN_FILE_SPLIT(verb##_all, buffer, data) TERN_FILE_SPLIT(verb##_at_all, buffer, MPI_Offset, data)
TERN_FILE_VERB(read, void*, TERN_OUT) TERN_FILE_VERB(write, const void*, TERN_IN) TERN_ERRHANDLERS(File)
TERN_CALL(File_open, (MPI_Comm comm, const char*, int, MPI_Info, MPI_File*)) TERN_CALL(File_close, (MPI_File*))
TERN_CALL(File_delete, (const char*, MPI_Info)) TERN_CALL(File_sync, (MPI_File))
TERN_CALL(File_get_amode, (MPI_File, int*)) TERN_CALL(File_get_group, (MPI_File, MPI_Group*))
TERN_CALL(File_get_atomicity, (MPI_File, int*)) TERN_CALL(File_set_atomicity, (MPI_File, int))
TERN_CALL(File_get_info, (MPI_File, MPI_Info*)) TERN_CALL(File_set_info, (MPI_File, MPI_Info))
TERN_CALL(File_get_size, (MPI_File, MPI_Offset*)) TERN_CALL(File_set_size, (MPI_File, MPI_Offset))
TERN_CALL(File_get_view, (MPI_File, MPI_Offset*, MPI_Datatype*, MPI_Datatype*, char*))
TERN_CALL(File_set_view, (MPI_File, MPI_Offset, MPI_Datatype, MPI_Datatype, const char*, MPI_Info))
TERN_CALL(File_seek, (MPI_File, MPI_Offset, int)) TERN_CALL(File_seek_shared, (MPI_File, MPI_Offset, int))
TERN_CALL(File_get_position, (MPI_File, MPI_Offset*)) TERN_CALL(File_get_position_shared, (MPI_File, MPI_Offset*))
TERN_CALL(File_get_byte_offset, (MPI_File, MPI_Offset, MPI_Offset*)) TERN_CALL(File_preallocate, (MPI_File, MPI_Offset))
TERN_SIZED(File_get_type_extent, (MPI_File, MPI_Datatype, TERN_BYTES*))
#define TERN_CONVERSION int (*)(void*, MPI_Datatype, TERN_COUNT, void*, MPI_Offset, void*)
TERN_SIZED(Register_datarep, (const char*, TERN_CONVERSION, TERN_CONVERSION, MPI_Datarep_extent_function*, void*))
TERN_SIZED(Pack_external, (const char*, TERN_IN, void*, TERN_BYTES, TERN_BYTES*))
TERN_SIZED(Unpack_external, (const char*, const void*, TERN_BYTES, TERN_BYTES*, TERN_OUT))
TERN_SIZED(Pack_external_size, (const char*, TERN_COUNT, MPI_Datatype, TERN_BYTES*))

/* ---- Fortran ---- */

TERN_CALL(Abi_get_fortran_booleans, (int, void*, void*, int*)) TERN_CALL(Abi_set_fortran_booleans, (int, void*, void*))
TERN_CALL(Abi_get_fortran_info, (MPI_Info*)) TERN_CALL(Abi_set_fortran_info, (MPI_Info))
TERN_CALL(Type_create_f90_integer, (int, MPI_Datatype*)) TERN_CALL(Type_create_f90_real, (int, int, MPI_Datatype*))
TERN_CALL(Type_create_f90_complex, (int, int, MPI_Datatype*))

/* ---- The tool interface, which has no error handlers: these return MPI_T_ERR_NOT_SUPPORTED ---- */

#define TERN_TEXT char*, int*
TERN_CALL(T_init_thread, (int, int*)) TERN_CALL(T_finalize, (void))
TERN_CALL(T_enum_get_info, (MPI_T_enum, int*, TERN_TEXT)) TERN_CALL(T_enum_get_item, (MPI_T_enum, int, int*, TERN_TEXT))
TERN_CALL(T_category_changed, (int*)) TERN_CALL(T_category_get_categories, (int, int, int*))
TERN_CALL(T_category_get_cvars, (int, int, int*)) TERN_CALL(T_category_get_pvars, (int, int, int*))
TERN_CALL(T_category_get_events, (int, int, int*)) TERN_CALL(T_category_get_num_events, (int, int*))
TERN_CALL(T_category_get_num, (int*)) TERN_CALL(T_category_get_index, (const char*, int*))
TERN_CALL(T_category_get_info, (int, TERN_TEXT, TERN_TEXT, int*, int*, int*))
TERN_CALL(T_cvar_get_num, (int*)) TERN_CALL(T_cvar_get_index, (const char*, int*))
TERN_CALL(T_cvar_get_info, (int, TERN_TEXT, int*, MPI_Datatype*, MPI_T_enum*, TERN_TEXT, int*, int*))
TERN_CALL(T_cvar_handle_alloc, (int, void*, MPI_T_cvar_handle*, int*)) TERN_CALL(T_cvar_handle_free, (MPI_T_cvar_handle*))
TERN_CALL(T_cvar_read, (MPI_T_cvar_handle, void*)) TERN_CALL(T_cvar_write, (MPI_T_cvar_handle, const void*))
#define TERN_PVAR MPI_T_pvar_session, MPI_T_pvar_handle
TERN_CALL(T_pvar_get_num, (int*)) TERN_CALL(T_pvar_get_index, (const char*, int, int*))
TERN_CALL(T_pvar_get_info, (int, TERN_TEXT, int*, int*, MPI_Datatype*, MPI_T_enum*, TERN_TEXT, int*, int*, int*, int*))
TERN_CALL(T_pvar_session_create, (MPI_T_pvar_session*)) TERN_CALL(T_pvar_session_free, (MPI_T_pvar_session*))
TERN_CALL(T_pvar_handle_alloc, (MPI_T_pvar_session, int, void*, MPI_T_pvar_handle*, int*))
TERN_CALL(T_pvar_handle_free, (TERN_PVAR*)) TERN_CALL(T_pvar_start, (TERN_PVAR)) TERN_CALL(T_pvar_stop, (TERN_PVAR))
TERN_CALL(T_pvar_reset, (TERN_PVAR)) TERN_CALL(T_pvar_read, (TERN_PVAR, void*))
TERN_CALL(T_pvar_readreset, (TERN_PVAR, void*)) TERN_CALL(T_pvar_write, (TERN_PVAR, const void*))
TERN_CALL(T_event_get_num, (int*)) TERN_CALL(T_event_get_index, (const char*, int*))
TERN_CALL(T_event_get_info, (int, TERN_TEXT, int*, MPI_Datatype*, MPI_Aint*, int*, MPI_T_enum*, MPI_Info*, TERN_TEXT, int*))
TERN_CALL(T_event_handle_alloc, (int, void*, MPI_Info, MPI_T_event_registration*))
TERN_CALL(T_event_handle_free, (MPI_T_event_registration, void*, MPI_T_event_free_cb_function*))
TERN_CALL(T_event_handle_get_info, (MPI_T_event_registration, MPI_Info*))
TERN_CALL(T_event_handle_set_info, (MPI_T_event_registration, MPI_Info))
TERN_CALL(T_event_register_callback, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info, void*, MPI_T_event_cb_function*))
TERN_CALL(T_event_callback_get_info, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info*))
TERN_CALL(T_event_callback_set_info, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info))
TERN_CALL(T_event_set_dropped_handler, (MPI_T_event_registration, MPI_T_event_dropped_cb_function*))
TERN_CALL(T_event_read, (MPI_T_event_instance, int, void*)) TERN_CALL(T_event_copy, (MPI_T_event_instance, void*))
TERN_CALL(T_event_get_source, (MPI_T_event_instance, int*))
TERN_CALL(T_event_get_timestamp, (MPI_T_event_instance, MPI_Count*))
TERN_CALL(T_source_get_num, (int*)) TERN_CALL(T_source_get_timestamp, (int, MPI_Count*))
TERN_CALL(T_source_get_info, (int, TERN_TEXT, TERN_TEXT, MPI_T_source_order*, MPI_Count*, MPI_Count*, MPI_Info*))

/* NOLINTEND */
