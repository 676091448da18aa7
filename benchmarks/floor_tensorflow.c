/* TF_SessionRun alone, on the calling thread, from x (four floats) to y. */

#include <string.h>

#include "floor.h"
#include "tensorflow/c/c_api.h"

int main(int count, char **arguments) {
    static char bytes[1 << 16];
    static const char calling_thread[] = "\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"; /* Field 5: -1. */
    TF_Buffer graph_def = {bytes, fread(bytes, 1, sizeof bytes, fopen(arguments[1], "rb"))};
    TF_Status *status = TF_NewStatus();
    TF_Graph *graph = TF_NewGraph();
    TF_GraphImportGraphDef(graph, &graph_def, TF_NewImportGraphDefOptions(), status);
    TF_SessionOptions *options = TF_NewSessionOptions();
    TF_SetConfig(options, calling_thread, sizeof calling_thread - 1, status);
    TF_Session *session = TF_NewSession(graph, options, status);
    TF_Output x = {TF_GraphOperationByName(graph, "x")}, y = {TF_GraphOperationByName(graph, "y")};
    TF_Tensor *in = TF_AllocateTensor(TF_FLOAT, (int64_t[]){4}, 1, 16), *out;
    memset(TF_TensorData(in), 0, 16);
    PRINT_TIMES(10000, {
        TF_SessionRun(session, NULL, &x, &in, 1, &y, &out, 1, NULL, 0, NULL, status);
        if (TF_GetCode(status)) return 1;
        TF_DeleteTensor(out);
    })
    return 0;
}
