/* Lock: one thread at a time in an interpreter. C takes it with no call into Python, and a thread
 * that already holds it, in a custom op or a signal handler, gets an exception, not a deadlock. */

typedef struct {
    PyObject_HEAD
    PyThread_type_lock mutex;
    unsigned long owner; /* 0 while free. Read and written only with the GIL. */
} Lock;

static PyObject *lock_type;

static int lock_wait(Lock *self, unsigned long thread) {
    if (self->owner == thread) {
        raise_error("FailedPreconditionError",
                    "this thread is already inside a call to the interpreter; a custom op or a "
                    "signal handler cannot use the interpreter that it interrupted");
        return -1;
    }
    for (;;) {
        PyThreadState *released = PyEval_SaveThread(); /* Waiting is not a native call. */
        PyLockStatus status = PyThread_acquire_lock_timed(self->mutex, -1, 1);
        PyEval_RestoreThread(released);
        if (status == PY_LOCK_ACQUIRED) return 0;
        if (PyErr_CheckSignals() < 0) return -1;
    }
}

static int lock_acquire(Lock *self) {
    unsigned long thread = PyThread_get_thread_ident();
    if (!PyThread_acquire_lock(self->mutex, NOWAIT_LOCK) && lock_wait(self, thread) < 0) return -1;
    self->owner = thread;
    return 0;
}

static void lock_release(Lock *self) {
    self->owner = 0;
    PyThread_release_lock(self->mutex);
}

static PyObject *lock_enter(Lock *self, PyObject *unused) {
    return lock_acquire(self) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *lock_exit(Lock *self, PyObject *const *args, Py_ssize_t count) {
    lock_release(self);
    Py_RETURN_NONE;
}

/* Returns whether a thread that the child does not have was holding the lock. */
static PyObject *lock_after_fork(Lock *self, PyObject *unused) {
    if (self->owner == PyThread_get_thread_ident()) Py_RETURN_FALSE;
    PyThread_type_lock fresh = PyThread_allocate_lock();
    if (!fresh) return PyErr_NoMemory();
    self->mutex = fresh; /* The old one may be held or waited on, so it cannot be freed. */
    bool was_held = self->owner;
    self->owner = 0;
    return PyBool_FromLong(was_held);
}

static PyObject *lock_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    Lock *self = (Lock *)PyType_GenericAlloc(type, 0);
    if (!self || (self->mutex = PyThread_allocate_lock())) return (PyObject *)self;
    Py_DECREF((PyObject *)self);
    return PyErr_NoMemory();
}

static void lock_dealloc(Lock *self) {
    if (self->mutex) PyThread_free_lock(self->mutex);
    free_instance((PyObject *)self);
}

static int add_lock(PyObject *namespace) {
    static PyMethodDef methods[] = {
        {"__enter__", (PyCFunction)lock_enter, METH_NOARGS},
        {"__exit__", FASTCALL(lock_exit)},
        {"after_fork", (PyCFunction)lock_after_fork, METH_NOARGS},
        {NULL},
    };
    static PyType_Slot slots[] = {
        {Py_tp_new, lock_new}, {Py_tp_dealloc, lock_dealloc}, {Py_tp_methods, methods}, {0},
    };
    static PyType_Spec spec = {"tfpkg._native.Lock", sizeof(Lock), 0, Py_TPFLAGS_DEFAULT, slots};
    lock_type = PyType_FromSpec(&spec);
    return add_object(namespace, "Lock", Py_XNewRef(lock_type));
}
