/* LiteCall: one way into an interpreter (a signature, or the main graph), run in one call.
 *
 * Python arms it while the graph is allocated and needs no attention around an invoke. A `try_`
 * method does the whole job when it is armed and the arrays fit exactly. Otherwise it returns None
 * before anything has run, and Python converts, resizes or explains. The other methods are for
 * Python to call while it holds the lock. */

enum { LITE_CANCELLED = 8 }; /* kTfLiteCancelled, which old headers lack. */

typedef struct {
    PyObject_HEAD
    Lock *lock;
    PyObject *names;  /* The inputs', then the outputs'. */
    int *indices;     /* Their tensors. */
    Py_ssize_t inputs, total;
    PyObject *fail;   /* fail(status) raises. */
    PyObject *read;   /* read(tensor address) reads what copy_out cannot. */
    TfLiteInterpreter *interpreter;
    TfLiteSignatureRunner *runner; /* NULL for the main graph. */
    TfLiteContext *context;
    char armed, running;
    volatile char cancelled;
    long long duration_ns;
} LiteCall;

static TfLiteTensor *port(LiteCall *self, Py_ssize_t i) {
    return &self->context->tensors[self->indices[i]]; /* An invoke may move the tensors. */
}

/* Needs no GIL. */
static int invoke_once(LiteCall *self) {
    if (!self->runner) return TfLiteInterpreterInvoke(self->interpreter);
    int status = TfLiteSignatureRunnerInvoke(self->runner);
    /* A runner, unlike the interpreter, trips over a cancel that came too late for the last run. */
    if (status == LITE_CANCELLED && !self->cancelled)
        status = TfLiteSignatureRunnerInvoke(self->runner);
    return status;
}

static void begin_run(LiteCall *self) {
    self->cancelled = false;
    self->running = true;
}

static int end_run(LiteCall *self, int status) {
    self->running = false;
    if (self->cancelled) status = LITE_CANCELLED;
    if (status == kTfLiteOk) return 0;
    if (!PyErr_Occurred()) Py_XDECREF(PyObject_CallFunction(self->fail, "i", status));
    return -1;
}

static int invoke(LiteCall *self) {
    int status;
    begin_run(self);
    Py_BEGIN_ALLOW_THREADS
    long long start = now_ns();
    status = invoke_once(self);
    self->duration_ns = now_ns() - start;
    Py_END_ALLOW_THREADS
    return end_run(self, status);
}

static PyObject *read_port(LiteCall *self, Py_ssize_t i) {
    PyObject *array = copy_out(port(self, i));
    if (array != Py_None) return array;
    Py_DECREF(array);
    return PyObject_CallFunction(self->read, "N", PyLong_FromVoidPtr(port(self, i)));
}

static TfLiteTensor *tensor_at(LiteCall *self, PyObject *index) {
    Py_ssize_t i = PyNumber_AsSsize_t(index, NULL);
    if (i >= 0 && (size_t)i < self->context->tensors_size) return &self->context->tensors[i];
    PyErr_Clear();
    return NULL;
}

/* try_set(index, array) -> True */
static PyObject *set_body(LiteCall *self, PyObject *const *args) {
    TfLiteTensor *tensor = tensor_at(self, args[0]);
    return Py_NewRef(tensor && copy_in(tensor, args[1]) ? Py_True : Py_None);
}

/* try_get(index) -> array */
static PyObject *get_body(LiteCall *self, PyObject *const *args) {
    TfLiteTensor *tensor = tensor_at(self, args[0]);
    return tensor ? copy_out(tensor) : Py_NewRef(Py_None);
}

/* try_invoke() -> True */
static PyObject *invoke_body(LiteCall *self, PyObject *const *args) {
    return invoke(self) < 0 ? NULL : Py_NewRef(Py_True);
}

/* try_run(input, out) -> `out` filled, or a new array if `out` is None or no longer fits */
static PyObject *run_body(LiteCall *self, PyObject *const *args) {
    Py_buffer out;
    if (self->inputs != 1 || self->total < 2) Py_RETURN_NONE;
    bool fill = args[1] != Py_None;
    if (fill && !view_like(args[1], port(self, 1), PyBUF_WRITABLE, &out)) Py_RETURN_NONE;
    PyObject *result;
    if (!copy_in(port(self, 0), args[0])) {
        result = Py_NewRef(Py_None);
    } else if (invoke(self) < 0) {
        result = NULL;
    } else if (fill && same_shape(&out, 0, port(self, 1))) {
        if (out.len) memmove(out.buf, port(self, 1)->data, out.len);
        result = Py_NewRef(args[1]);
    } else {
        result = read_port(self, 1);
    }
    if (fill) PyBuffer_Release(&out);
    return result;
}

/* Feeds one array, one dict of arrays, or keywords. */
static bool feed(LiteCall *self, PyObject *positional, PyObject *named) {
    if (PyTuple_Size(positional)) {
        if (PyTuple_Size(positional) > 1 || PyDict_Size(named)) return false;
        named = PyTuple_GetItem(positional, 0);
        if (!PyDict_CheckExact(named)) return self->inputs == 1 && copy_in(port(self, 0), named);
    }
    if (PyDict_Size(named) != self->inputs) return false;
    for (Py_ssize_t i = 0; i < self->inputs; i++) {
        PyObject *value = PyDict_GetItem(named, PyTuple_GetItem(self->names, i));
        if (!value || !copy_in(port(self, i), value)) return false;
    }
    return true;
}

/* try_call(positional tuple, keyword dict) -> {output name: array} */
static PyObject *call_body(LiteCall *self, PyObject *const *args) {
    if (!feed(self, args[0], args[1])) Py_RETURN_NONE;
    PyObject *outputs = invoke(self) < 0 ? NULL : PyDict_New();
    for (Py_ssize_t i = self->inputs; outputs && i < self->total; i++) {
        PyObject *array = read_port(self, i);
        if (!array || PyDict_SetItem(outputs, PyTuple_GetItem(self->names, i), array) < 0)
            Py_CLEAR(outputs);
        Py_XDECREF(array);
    }
    return outputs;
}

#define TRY_METHOD(name, arity) \
    static PyObject *try_##name(LiteCall *self, PyObject *const *args, Py_ssize_t count) { \
        if (count != arity) return PyErr_Format(PyExc_TypeError, "takes %d arguments", arity); \
        if (lock_acquire(self->lock) < 0) return NULL; \
        PyObject *result = self->armed ? name##_body(self, args) : Py_NewRef(Py_None); \
        lock_release(self->lock); \
        return result; \
    }
TRY_METHOD(set, 2)
TRY_METHOD(get, 1)
TRY_METHOD(invoke, 0)
TRY_METHOD(run, 2)
TRY_METHOD(call, 2)

static PyObject *call_invoke(LiteCall *self, PyObject *unused) { return invoke_body(self, NULL); }

/* Copies one step of each view in [first, last) to or from its tensor. Needs no GIL. */
static bool copy_step(LiteCall *self, Py_buffer *views, Py_ssize_t first, Py_ssize_t last,
                      Py_ssize_t step) {
    for (Py_ssize_t i = first; i < last; i++) {
        TfLiteTensor *tensor = port(self, i);
        if (!same_shape(&views[i], 1, tensor)) return false;
        if (!tensor->bytes) continue;
        char *row = (char *)views[i].buf + step * tensor->bytes;
        if (i < self->inputs) memcpy(tensor->data, row, tensor->bytes);
        else memcpy(row, tensor->data, tensor->bytes);
    }
    return true;
}

static Py_ssize_t run_steps(LiteCall *self, Py_buffer *views, Py_ssize_t steps) {
    int status = kTfLiteOk;
    Py_ssize_t done = 0;
    begin_run(self);
    Py_BEGIN_ALLOW_THREADS
    while (done < steps && !self->cancelled && copy_step(self, views, 0, self->inputs, done) &&
           (status = invoke_once(self)) == kTfLiteOk &&
           copy_step(self, views, self->inputs, self->total, done))
        done++;
    Py_END_ALLOW_THREADS
    return end_run(self, status) < 0 ? -1 : done;
}

/* loop(steps, arrays) -> steps done. There is an array for each input, then each output, with the
 * steps along a first axis. It stops early at an output of another shape. None: it cannot start. */
static PyObject *call_loop(LiteCall *self, PyObject *args) {
    Py_ssize_t steps, viewed = 0;
    PyObject *arrays;
    if (!PyArg_ParseTuple(args, "nO!", &steps, &PyList_Type, &arrays)) return NULL;
    if (PyList_Size(arrays) != self->total) Py_RETURN_NONE;
    Py_buffer *views = PyMem_Calloc(self->total + 1, sizeof(Py_buffer));
    if (!views) return PyErr_NoMemory();
    bool fit = true;
    while (fit && viewed < self->total) {
        PyObject *dtype = plain_dtype(port(self, viewed));
        bool input = viewed < self->inputs;
        Py_buffer *view = &views[viewed];
        fit = dtype && (!input || is_writable(port(self, viewed))) &&
              view_array(PyList_GetItem(arrays, viewed), dtype, input ? 0 : PyBUF_WRITABLE, view);
        if (fit) viewed++;
        fit = fit && view->ndim && view->shape[0] == steps;
    }
    Py_ssize_t done = fit ? run_steps(self, views, steps) : 0;
    while (viewed) PyBuffer_Release(&views[--viewed]);
    PyMem_Free(views);
    return !fit ? Py_NewRef(Py_None) : done < 0 ? NULL : PyLong_FromSsize_t(done);
}

/* For any thread. `running` changes only with the GIL, so the interpreter is alive. */
static PyObject *call_cancel(LiteCall *self, PyObject *unused) {
    if (self->running) {
        self->cancelled = true;
        if (TfLiteInterpreterCancel) TfLiteInterpreterCancel(self->interpreter);
    }
    Py_RETURN_NONE;
}

/* aim(interpreter, runner, context), as addresses */
static PyObject *call_aim(LiteCall *self, PyObject *args) {
    unsigned long long interpreter, runner, context;
    if (!PyArg_ParseTuple(args, "KKK", &interpreter, &runner, &context)) return NULL;
    self->interpreter = (void *)(uintptr_t)interpreter;
    self->runner = (void *)(uintptr_t)runner;
    self->context = (void *)(uintptr_t)context;
    Py_RETURN_NONE;
}

/* LiteCall(lock, names, tensor indices, number of inputs, fail, read) */
static PyObject *call_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *lock, *names, *indices, *fail, *read;
    Py_ssize_t inputs;
    if (!PyArg_ParseTuple(args, "O!O!O!nOO", lock_type, &lock, &PyTuple_Type, &names,
                          &PyTuple_Type, &indices, &inputs, &fail, &read))
        return NULL;
    LiteCall *self = (LiteCall *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    self->lock = (Lock *)Py_NewRef(lock);
    self->names = Py_NewRef(names);
    self->fail = Py_NewRef(fail);
    self->read = Py_NewRef(read);
    self->inputs = inputs;
    self->total = PyTuple_Size(indices);
    self->duration_ns = -1;
    if (!(self->indices = PyMem_Calloc(self->total + 1, sizeof(int)))) PyErr_NoMemory();
    for (Py_ssize_t i = 0; !PyErr_Occurred() && i < self->total; i++)
        self->indices[i] = (int)PyLong_AsLong(PyTuple_GetItem(indices, i));
    if (!PyErr_Occurred()) return (PyObject *)self;
    Py_DECREF((PyObject *)self);
    return NULL;
}

static void call_dealloc(LiteCall *self) {
    Py_DECREF((PyObject *)self->lock);
    Py_DECREF(self->names);
    Py_DECREF(self->fail);
    Py_DECREF(self->read);
    PyMem_Free(self->indices);
    free_instance((PyObject *)self);
}

static int add_lite_call(PyObject *namespace) {
    static PyMethodDef methods[] = {
        {"try_set", FASTCALL(try_set)},
        {"try_get", FASTCALL(try_get)},
        {"try_invoke", FASTCALL(try_invoke)},
        {"try_run", FASTCALL(try_run)},
        {"try_call", FASTCALL(try_call)},
        {"invoke", (PyCFunction)call_invoke, METH_NOARGS},
        {"loop", (PyCFunction)call_loop, METH_VARARGS},
        {"cancel", (PyCFunction)call_cancel, METH_NOARGS},
        {"aim", (PyCFunction)call_aim, METH_VARARGS},
        {NULL},
    };
    static PyMemberDef members[] = {
        {"armed", T_BOOL, offsetof(LiteCall, armed)},
        {"running", T_BOOL, offsetof(LiteCall, running)},
        {"duration_ns", T_LONGLONG, offsetof(LiteCall, duration_ns)},
        {NULL},
    };
    static PyType_Slot slots[] = {
        {Py_tp_new, call_new},    {Py_tp_dealloc, call_dealloc},
        {Py_tp_methods, methods}, {Py_tp_members, members},
        {0},
    };
    static PyType_Spec spec = {
        "tfpkg._native.LiteCall", sizeof(LiteCall), 0, Py_TPFLAGS_DEFAULT, slots,
    };
    lite_dtypes = PyDict_New();
    return add_object(namespace, "lite_dtypes", Py_XNewRef(lite_dtypes)) ||
           add_object(namespace, "LiteCall", PyType_FromSpec(&spec));
}
