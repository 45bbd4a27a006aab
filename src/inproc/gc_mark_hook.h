/* Runs our code at each GC, from the mark function of one hidden object. Unlike a GC tracepoint, that slows no
 * allocation and works in every Ractor. */
#ifndef RBL_INPROC_GC_MARK_HOOK_H
#define RBL_INPROC_GC_MARK_HOOK_H

/* Call once, with the GVL. `at_exit` runs as Ruby ends, after the program's last code and before the VM is torn down.
 */
void rbl_gc_install(void (*at_exit)(void));

#endif
