/* One session run, from Python buffers to arrays, in one call. `session_run.py` subclasses it. */

#include <float.h>

/* TensorFlow's threads flush denormal numbers to zero. The calling thread must do the same while
 * it runs kernels, or a result would depend on where it was computed. */
#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
enum { FLUSH_DENORMALS = 0x8040 };
static uint64_t get_float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 };
static uint64_t get_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
enum { FLUSH_DENORMALS = 0 };
static uint64_t get_float_mode(void) { return 0; }
static void set_float_mode(uint64_t mode) {}
#endif

typedef struct {
    PyObject_HEAD
    Leases *handle;
    PyObject *dtypes;
    /* The subclass owns what these point at. */
    TF_Session *session;
    const TF_Output *feeds, *fetches;
    const TF_Operation *const *targets;
    const TF_Buffer *inline_options; /* RunOptions that keep a run on the calling thread. */
    int feed_count, fetch_count, target_count;
    double inline_below; /* A run is inline if the one before took fewer seconds than this. */
    double last_seconds;
    int may_lend; /* The answer of `_may_lend`, or -1 until an array is worth lending. */
} SessionCall;

static double seconds_now(void) { return now_ns() * 1e-9; }

static int feed_value(SessionCall *self, int index, PyObject *value, Feed *feed) {
    enum { REFERENCE_OFFSET = 100 };
    TF_DataType type = TF_OperationOutputType(self->feeds[index]) % REFERENCE_OFFSET;
    PyObject *dtype = dtype_for(self->dtypes, type);
    if (!dtype) return -1;
    Py_buffer view;
    bool viewed = view_feed(value, dtype, type, &view);
    if (!viewed) {
        PyObject *array = PyObject_CallMethod((PyObject *)self, "_convert", "iO", index, value);
        viewed = array && view_feed(array, dtype, type, &view);
        if (array && !viewed) PyErr_Format(PyExc_SystemError, "cannot feed %R", array);
        Py_XDECREF(array);
    }
    Py_DECREF(dtype);
    if (!viewed) return -1;
    bool lend = is_worth_lending(type, &view);
    if (lend && self->may_lend < 0) {
        PyObject *answer = PyObject_CallMethod((PyObject *)self, "_may_lend", NULL);
        if (answer) self->may_lend = answer == Py_True;
        Py_XDECREF(answer);
    }
    int result = PyErr_Occurred() ? -1 : open_feed(feed, type, &view, lend && self->may_lend > 0);
    PyBuffer_Release(&view);
    return result;
}

static int run_session(SessionCall *self, const TF_Buffer *options, TF_Tensor **inputs,
                       TF_Tensor **outputs, TF_Buffer *metadata) {
    if (!self->fetch_count && !self->target_count) return 0; /* The library calls that an error. */
    TF_Status *status = TF_NewStatus();
    double start = seconds_now();
    Py_BEGIN_ALLOW_THREADS
    uint64_t float_mode = get_float_mode();
    set_float_mode(float_mode | FLUSH_DENORMALS);
    TF_SessionRun(self->session, options, self->feeds, inputs, self->feed_count, self->fetches,
                  outputs, self->fetch_count, self->targets, self->target_count, metadata, status);
    set_float_mode(float_mode);
    Py_END_ALLOW_THREADS
    self->last_seconds = seconds_now() - start;
    int code = TF_GetCode(status);
    if (code != TF_OK)
        Py_XDECREF(PyObject_CallMethod((PyObject *)self, "_fail", "iy", code, TF_Message(status)));
    TF_DeleteStatus(status);
    return code == TF_OK ? 0 : -1;
}

/* Consumes the outputs, into `arrays` unless that is NULL. */
static PyObject *collect_outputs(SessionCall *self, TF_Tensor **outputs, PyObject *arrays) {
    for (int i = 0; i < self->fetch_count; i++) {
        if (arrays) {
            PyObject *array = tensor_to_array(outputs[i], self->dtypes);
            if (!array || PyList_SetItem(arrays, i, array) < 0) Py_CLEAR(arrays);
        } else if (outputs[i]) {
            TF_DeleteTensor(outputs[i]);
        }
    }
    return arrays;
}

static PyObject *feed_and_run(SessionCall *self, PyObject *values, const TF_Buffer *options,
                              TF_Buffer *metadata) {
    int count = self->feed_count;
    Feed *feeds = PyMem_Calloc(1, count * sizeof(Feed) + (count + self->fetch_count) * sizeof(void *));
    if (!feeds) return PyErr_NoMemory();
    TF_Tensor **inputs = (TF_Tensor **)(feeds + count), **outputs = inputs + count;

    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        ok = feed_value(self, i, PyTuple_GetItem(values, i), &feeds[i]) == 0;
        inputs[i] = feeds[i].tensor;
    }
    ok = ok && run_session(self, options, inputs, outputs, metadata) == 0;
    PyObject *arrays = collect_outputs(self, outputs, ok ? PyList_New(self->fetch_count) : NULL);

    settle_overdue_loans();
    for (int i = 0; i < count; i++) close_feed(&feeds[i]);
    PyMem_Free(feeds);
    return arrays;
}

static PyObject *guarded_run(SessionCall *self, PyObject *values, const TF_Buffer *options,
                             TF_Buffer *metadata) {
    if (lease_begin(self->handle, false) < 0) return NULL;
    PyObject *arrays = feed_and_run(self, values, options, metadata);
    lease_end(self->handle);
    return arrays;
}

static PyObject *session_call_call(SessionCall *self, PyObject *values, PyObject *keywords) {
    if (!self->handle || PyTuple_Size(values) != self->feed_count || (keywords && PyDict_Size(keywords)))
        return PyObject_CallMethod((PyObject *)self, "_refuse", "(O)", values);
    bool stay = self->last_seconds < self->inline_below;
    return guarded_run(self, values, stay ? self->inline_options : NULL, NULL);
}

static int to_pointer(PyObject *address, void *pointer) {
    *(void **)pointer = PyLong_AsVoidPtr(address);
    return !PyErr_Occurred();
}

/* _run(values, options, metadata): a call with the addresses of two buffers, each of them or 0. */
static PyObject *session_call_run(SessionCall *self, PyObject *args) {
    PyObject *values;
    TF_Buffer *options, *metadata;
    if (!PyArg_ParseTuple(args, "O!O&O&", &PyTuple_Type, &values, to_pointer, &options, to_pointer,
                          &metadata))
        return NULL;
    if (!self->handle || PyTuple_Size(values) != self->feed_count)
        return PyObject_CallMethod((PyObject *)self, "_refuse", "(O)", values);
    return guarded_run(self, values, options, metadata);
}

/* _bind(handle, dtypes, session, (feeds, n), (fetches, n), (targets, n), inline_options, below) */
static PyObject *session_call_bind(SessionCall *self, PyObject *args) {
    PyObject *handle, *dtypes;
    if (!PyArg_ParseTuple(args, "OOO&(O&i)(O&i)(O&i)O&d", &handle, &dtypes, to_pointer,
                          &self->session, to_pointer, &self->feeds, &self->feed_count, to_pointer, &self->fetches,
                          &self->fetch_count, to_pointer, &self->targets, &self->target_count,
                          to_pointer, &self->inline_options, &self->inline_below))
        return NULL;
    self->handle = (Leases *)Py_NewRef(handle);
    self->dtypes = Py_NewRef(dtypes);
    self->may_lend = -1;
    self->last_seconds = DBL_MAX; /* So that only an infinite limit makes the first run inline. */
    Py_RETURN_NONE;
}

static void session_call_dealloc(SessionCall *self) {
    Py_XDECREF((PyObject *)self->handle);
    Py_XDECREF(self->dtypes);
    free_instance((PyObject *)self);
}

static int add_session_call(PyObject *namespace) {
    static PyMethodDef methods[] = {
        {"_bind", (PyCFunction)session_call_bind, METH_VARARGS},
        {"_run", (PyCFunction)session_call_run, METH_VARARGS},
        {NULL},
    };
    static PyType_Slot slots[] = {
        {Py_tp_call, session_call_call}, {Py_tp_methods, methods},
        {Py_tp_dealloc, session_call_dealloc}, {0},
    };
    static PyType_Spec spec = {
        "tfpkg._native.SessionCall", sizeof(SessionCall), 0,
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots,
    };
    if (add_session_tensors(namespace) < 0) return -1;
    return add_object(namespace, "SessionCall", PyType_FromSpec(&spec));
}
