/* The start of the extension's one translation unit. cffi has already included Python.h. */

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SWIG /* Blanks the headers' dllimport: nothing here links to a library. */
#include "tensorflow/c/c_api.h"
#undef SWIG

/* Marks a helper that Python calls through cffi, which releases the GIL around it. */
#define EXPOSED static
