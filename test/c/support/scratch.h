/* A working directory for one test program. */
#ifndef TEST_SCRATCH_H
#define TEST_SCRATCH_H

/* Makes an empty directory and enters it, or exits. It is removed at exit. */
void scratch_enter(void);

#endif
