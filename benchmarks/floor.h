/* Prints the seconds that a statement takes, for each of several rounds. */

#include <stdio.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

#define PRINT_TIMES(calls, statement) \
    for (int round = 0; round < 9; round++) { \
        double start = now(); \
        for (int call = 0; call < calls; call++) { statement; } \
        printf("%g\n", (now() - start) / calls); \
    }
