/* A monotonic clock, which needs no GIL. */

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
static long long now_ns(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (long long)(ticks.QuadPart * (1e9 / rate.QuadPart));
}
#else
#include <time.h>
static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
#endif
