static int add_lite_call(PyObject *namespace) { return 0; }
