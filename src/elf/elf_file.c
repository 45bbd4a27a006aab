#include "elf/elf_file.h"

#include "elf/debug_files.h"

#include <unistd.h>

#ifdef RBL_LIBDW

enum { MAX_HEADERS = 64 };

struct rbl_library {
    rbl_library_options options;
    int fd;
    Elf *elf;
    rbl_arch arch;
    uint64_t base, entry;
    Dwarf_CFI *cfi;
    rbl_debug names, lines;
    bool has_read_lines;
    rbl_inline_frames source;
    rbl_symbols symbols;
};

static bool read_headers(rbl_library *library) {
    const rbl_libdw *lib = library->options.lib;
    GElf_Ehdr file;
    GElf_Phdr part;
    if (!lib->gelf_getehdr(library->elf, &file) || (file.e_machine != EM_X86_64 && file.e_machine != EM_AARCH64))
        return false;
    library->entry = file.e_entry;
    library->arch = file.e_machine == EM_X86_64 ? RBL_X86_64 : RBL_ARM64;
    for (int i = 0; i < MAX_HEADERS && lib->gelf_getphdr(library->elf, i, &part); i++) {
        if (part.p_type == PT_LOAD) return library->base = part.p_vaddr - part.p_offset, true;
    }
    return false;
}

rbl_library *rbl_library_open(int fd, rbl_library_options options) {
    const rbl_libdw *lib = options.lib;
    rbl_library *library = calloc(1, sizeof *library);
    if (!library) return close(fd), NULL;
    *library =
        (rbl_library){.options = options, .fd = fd, .elf = rbl_elf_begin(lib, fd), .has_read_lines = !options.lines};
    if (!library->elf || !read_headers(library)) return rbl_library_free(library), NULL;
    library->cfi = lib->dwarf_getcfi_elf(library->elf);
    if (rbl_debug_open(lib, library->elf, options.path, options.root, RBL_DEBUG_SEPARATE_SYMBOLS, &library->names)) {
        rbl_symbols_add(&library->symbols, lib, library->names.separate.elf);
    }
    if (!library->symbols.named.len) rbl_symbols_add(&library->symbols, lib, library->elf);
    rbl_symbols_add_starts(&library->symbols, lib, library->elf);
    return library;
}

void rbl_library_free(rbl_library *library) {
    if (!library) return;
    const rbl_libdw *lib = library->options.lib;
    rbl_symbols_free(&library->symbols);
    rbl_inline_frames_free(&library->source);
    rbl_debug_close(lib, &library->names);
    rbl_debug_close(lib, &library->lines);
    if (library->cfi) lib->dwarf_cfi_end(library->cfi);
    lib->elf_end(library->elf);
    close(library->fd);
    free(library);
}

uint64_t rbl_library_base(const rbl_library *library) {
    return library->base;
}

/* An old C library gives a program's first function no unwind data. */
rbl_cfi_rule rbl_library_cfi_rule(const rbl_library *library, uint64_t address) {
    enum { START_SIZE = 64 };
    rbl_cfi_rule rule = rbl_cfi_rule_at(library->options.lib, library->cfi, library->arch, address);
    rule.root |= !rule.known && library->options.program && address - library->entry < START_SIZE;
    return rule;
}

rbl_symbol rbl_library_function(const rbl_library *library, uint64_t address) {
    return rbl_symbols_at(&library->symbols, address);
}

rbl_symbol rbl_library_function_named(const rbl_library *library, const char *name) {
    return rbl_symbols_named(&library->symbols, name);
}

/* A stripped file may still have the DWARF of what was linked into it, so a separate debug file is preferred. */
size_t rbl_library_locations(rbl_library *library, uint64_t address, rbl_source_location out[RBL_MAX_INLINED]) {
    const rbl_library_options *options = &library->options;
    if (!library->has_read_lines) {
        rbl_debug_part part = library->names.separate.elf ? RBL_DEBUG_SEPARATE : RBL_DEBUG_OWN;
        rbl_debug_open(options->lib, library->elf, options->path, options->root, part, &library->lines);
        library->source = (rbl_inline_frames){.lib = options->lib, .dwarf = library->lines.dwarf};
    }
    library->has_read_lines = true;
    return rbl_inline_frames_at(&library->source, address, out);
}

rbl_text rbl_library_build_id(const rbl_library *library) {
    const void *id = NULL;
    ssize_t len = library->options.lib->dwelf_elf_gnu_build_id(library->elf, &id);
    return len > 0 ? (rbl_text){id, (size_t)len} : (rbl_text){"", 0};
}

#else

/* Without libdw, rbl_library_open always fails, so the other stubs are never reached. */
rbl_library *rbl_library_open(int fd, rbl_library_options options) {
    return (void)options, close(fd), NULL;
}

void rbl_library_free(rbl_library *library) {
    (void)library;
}

uint64_t rbl_library_base(const rbl_library *library) {
    return (void)library, 0;
}

rbl_cfi_rule rbl_library_cfi_rule(const rbl_library *library, uint64_t address) {
    return (void)library, (void)address, (rbl_cfi_rule){0};
}

rbl_symbol rbl_library_function(const rbl_library *library, uint64_t address) {
    return (void)library, (rbl_symbol){.start = address};
}

rbl_symbol rbl_library_function_named(const rbl_library *library, const char *name) {
    return (void)library, (void)name, (rbl_symbol){0};
}

size_t rbl_library_locations(rbl_library *library, uint64_t address, rbl_source_location out[RBL_MAX_INLINED]) {
    return (void)library, (void)address, (void)out, 0;
}

rbl_text rbl_library_build_id(const rbl_library *library) {
    return (void)library, (rbl_text){"", 0};
}

#endif
