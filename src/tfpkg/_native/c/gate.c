/* Gate: records which threads are using a handle. It is in C because a KeyboardInterrupt can
 * strike between any two lines of a Python __enter__, and would leave a user that never leaves. */

typedef struct {
    PyObject_HEAD
    PyObject *pointer; /* None once the gate is shut. */
    PyObject *users;   /* A thread's identifier for each `with` block in progress. */
} Gate;

static PyObject *gate_enter(Gate *self, PyObject *unused) {
    if (!self->pointer || !self->users || self->pointer == Py_None)
        return PyObject_CallMethod((PyObject *)self, "_refuse", NULL);
    PyObject *thread = PyLong_FromUnsignedLong(PyThread_get_thread_ident());
    int result = thread ? PyList_Append(self->users, thread) : -1;
    Py_XDECREF(thread);
    return result < 0 ? NULL : Py_NewRef(self->pointer);
}

static PyObject *gate_exit(Gate *self, PyObject *const *args, Py_ssize_t count) {
    unsigned long thread = PyThread_get_thread_ident();
    for (Py_ssize_t i = PyList_Size(self->users) - 1; i >= 0; i--) {
        if (PyLong_AsUnsignedLong(PyList_GetItem(self->users, i)) != thread) continue;
        if (PyList_SetSlice(self->users, i, i + 1, NULL) < 0) return NULL;
        break;
    }
    Py_RETURN_NONE;
}

static void gate_dealloc(Gate *self) {
    Py_XDECREF(self->pointer);
    Py_XDECREF(self->users);
    free_instance((PyObject *)self);
}

static int add_gate(PyObject *namespace) {
    static PyMethodDef methods[] = {
        {"__enter__", (PyCFunction)gate_enter, METH_NOARGS},
        {"__exit__", FASTCALL(gate_exit)},
        {NULL},
    };
    static PyMemberDef members[] = {
        {"_pointer", T_OBJECT_EX, offsetof(Gate, pointer)},
        {"_users", T_OBJECT_EX, offsetof(Gate, users)},
        {NULL},
    };
    static PyType_Slot slots[] = {
        {Py_tp_methods, methods}, {Py_tp_members, members}, {Py_tp_dealloc, gate_dealloc}, {0},
    };
    static PyType_Spec spec = {
        "tfpkg._native.Gate", sizeof(Gate), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots,
    };
    return add_object(namespace, "Gate", PyType_FromSpec(&spec));
}
