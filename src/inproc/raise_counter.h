/* Counts the exceptions that the main Ractor raises, from Ruby's RAISE event. That event changes no instruction and no
 * compiled code, so it costs nothing until something is raised. Call these with the GVL, and without the `drain` lock.
 */
#ifndef RBL_INPROC_RAISE_COUNTER_H
#define RBL_INPROC_RAISE_COUNTER_H

#include <stdbool.h>

/* Adds the hook, unless it is there. False if that would disturb the program, or there is no layout. */
bool rbl_raises_install(void);

/* Removes the hook. If that would disturb the program, the hook stays and does nothing. */
void rbl_raises_remove(void);

#endif
