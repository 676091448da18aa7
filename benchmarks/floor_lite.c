/* TfLiteInterpreterInvoke alone, with XNNPACK. */

#include "floor.h"

void *TfLiteModelCreateFromFile(const char *);
void *TfLiteInterpreterCreate(void *, void *);
void *TfLiteXNNPackDelegateCreate(void *);
int TfLiteInterpreterModifyGraphWithDelegate(void *, void *);
int TfLiteInterpreterAllocateTensors(void *);
int TfLiteInterpreterInvoke(void *);

int main(int count, char **arguments) {
    void *interpreter = TfLiteInterpreterCreate(TfLiteModelCreateFromFile(arguments[1]), NULL);
    if (TfLiteInterpreterModifyGraphWithDelegate(interpreter, TfLiteXNNPackDelegateCreate(NULL)) ||
        TfLiteInterpreterAllocateTensors(interpreter))
        return 1;
    PRINT_TIMES(200000, if (TfLiteInterpreterInvoke(interpreter)) return 1)
    return 0;
}
