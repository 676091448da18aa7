const char *words_salutation(void) { return "Hello"; }
