/* One session run, from Python buffers to arrays, in one call. */

static int add_session_call(PyObject *namespace) { return 0; }
