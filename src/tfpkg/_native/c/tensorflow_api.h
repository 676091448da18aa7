/* The part of libtensorflow's C API that tfpkg calls. The types are for cffi alone, so `...` may
 * stand in them; the compiler sees TensorFlow's own headers, and checks every line against them. */

typedef struct TSL_Status TF_Status;

/* Functions */

const char *TF_Version(void);
TF_Status *TF_NewStatus(void);
void TF_DeleteStatus(TF_Status *);
