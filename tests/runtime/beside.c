// Two shared libraries for test_libraries.c, of which the outer needs the inner.
int inner(void);

#ifdef OUTER
int outer(void) { return inner() + 1; }
#else
int inner(void) { return 41; }
#endif
