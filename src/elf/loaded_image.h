/* Reads an ELF image in a process's memory, so it does not matter whether the file is stripped, replaced, deleted or in
 * another mount namespace. Only `read` and `context` of the rbl_vm are used. */
#ifndef RBL_ELF_LOADED_IMAGE_H
#define RBL_ELF_LOADED_IMAGE_H

#include "vm/vm_memory.h"

enum { RBL_MAX_SEGMENTS = 8, RBL_VERSION_SIZE = 24 };

typedef struct {
    rbl_addr start, end;
    bool writable;
} rbl_load_segment;

typedef struct {
    rbl_addr bias, dynamic;
    rbl_load_segment segments[RBL_MAX_SEGMENTS]; /* without what is read-only after relocation */
    size_t segment_count;
} rbl_image;

/* False unless a 64-bit ELF header is at `header`. */
bool rbl_image_at(const rbl_vm *vm, rbl_addr header, rbl_image *out);

/* The address of a symbol that the image exports, or 0. */
rbl_addr rbl_image_export(const rbl_vm *vm, const rbl_image *image, const char *name);

/* Whether the image exports CRuby's interpreter. If so `version` is as "3.4.8", or empty. */
bool rbl_image_exports_ruby(const rbl_vm *vm, const rbl_image *image, char version[RBL_VERSION_SIZE]);

/* Whether the image holds the text of `ruby -v`, for a Ruby that exports nothing. The search takes milliseconds. */
bool rbl_image_contains_ruby(const rbl_vm *vm, const rbl_image *image, char version[RBL_VERSION_SIZE]);

#endif
