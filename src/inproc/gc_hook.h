/* Learns of each GC from the mark function of one object of ours. Unlike a GC hook, that slows no allocation and
 * works in every Ractor. */
#ifndef RBL_INPROC_GC_HOOK_H
#define RBL_INPROC_GC_HOOK_H

/* Call once, with the GVL. `at_exit` runs as Ruby ends, after the program's last code and before the VM is torn down.
 */
void rbl_gc_install(void (*at_exit)(void));

#endif
