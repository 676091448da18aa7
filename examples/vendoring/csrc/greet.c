#include <stdio.h>

const char *words_salutation(void);

const char *greet_version(void) { return "1.0"; }

/* Writes as much of the greeting as fits, and returns its whole length. */
int greet(const char *name, char *out, size_t size) {
    return snprintf(out, size, "%s, %s!", words_salutation(), name);
}
