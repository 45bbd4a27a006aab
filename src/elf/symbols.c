#include "elf/symbols.h"

#ifdef RBL_LIBDW
#include "base/binary_search.h"

#include <string.h>

enum { MAX_SYMBOLS = 1 << 23, MAX_HEADERS = 64 };

/* Chooses among a function's aliases: `read`, not `__GI___libc_read`. */
static bool is_better(const rbl_symbol *a, const rbl_symbol *b) {
    int order = rbl_compare(a->exported, b->exported);
    if (!order) order = rbl_compare(strspn(b->name, "_"), strspn(a->name, "_"));
    if (!order) order = rbl_compare(strlen(b->name), strlen(a->name));
    return (order ? order : strcmp(b->name, a->name)) > 0;
}

/* A radix sort, since qsort alone took as long as the rest of a short profile. */
static void sort(rbl_symbols *symbols) {
    enum { BITS = 8, BUCKETS = 1 << BITS };
    size_t len = symbols->named.len;
    rbl_symbol *from = symbols->named.items;
    rbl_symbol *to = len ? malloc(len * sizeof *to) : NULL;
    uint64_t used = 0;
    for (size_t i = 0; to && i < len; i++) used |= from[i].start;
    for (unsigned shift = 0; shift < 64 && used >> shift; shift += BITS) {
        size_t next[BUCKETS + 1] = {0};
        for (size_t i = 0; i < len; i++) next[(from[i].start >> shift) % BUCKETS + 1]++;
        for (size_t i = 1; i < BUCKETS; i++) next[i] += next[i - 1];
        for (size_t i = 0; i < len; i++) to[next[(from[i].start >> shift) % BUCKETS]++] = from[i];
        rbl_symbol *sorted = to;
        to = from;
        from = sorted;
    }
    symbols->named.items = from;
    symbols->named.cap = symbols->named.len = to ? len : 0;
    free(to);
}

static bool has_full_table(const rbl_libdw *lib, Elf *elf) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = lib->elf_nextscn(elf, section));) {
        if (lib->gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB) return true;
    }
    return false;
}

static void add_table(rbl_symbols *symbols, const rbl_libdw *lib, Elf *elf, Elf_Scn *section, size_t strings) {
    Elf_Data *data = lib->elf_getdata(section, NULL);
    GElf_Sym sym;
    for (int i = 0; data && symbols->named.len < MAX_SYMBOLS && lib->gelf_getsym(data, i, &sym); i++) {
        if (GELF_ST_TYPE(sym.st_info) != STT_FUNC || sym.st_shndx == SHN_UNDEF || sym.st_size == 0) continue;
        rbl_symbol symbol = {sym.st_value, sym.st_size, lib->elf_strptr(elf, strings, sym.st_name),
                             GELF_ST_BIND(sym.st_info) != STB_LOCAL};
        if (symbol.name && *symbol.name && !RBL_VEC_PUSH(&symbols->named, symbol)) return;
    }
}

/* .eh_frame_hdr has a sorted pair of offsets for each function, stripped or not. Every linker encodes it this way. */
static void add_starts(rbl_symbols *symbols, const rbl_libdw *lib, Elf *elf, const GElf_Phdr *part) {
    static const uint8_t USUAL[] = {1, 0x1B, 0x03, 0x3B};
    enum { TABLE = 12, PAIR = 8 };
    Elf_Data *data = lib->elf_getdata_rawchunk(elf, (int64_t)part->p_offset, part->p_filesz, ELF_T_BYTE);
    if (!data || data->d_size < TABLE || memcmp(data->d_buf, USUAL, sizeof USUAL) != 0) return;
    for (size_t at = TABLE; at + PAIR <= data->d_size && symbols->starts.len < MAX_SYMBOLS; at += PAIR) {
        int32_t offset = 0;
        memcpy(&offset, (const uint8_t *)data->d_buf + at, sizeof offset);
        if (!RBL_VEC_PUSH(&symbols->starts, part->p_vaddr + (uint64_t)(int64_t)offset)) return;
    }
}

void rbl_symbols_add(rbl_symbols *symbols, const rbl_libdw *lib, Elf *elf) {
    GElf_Shdr header;
    GElf_Word wanted = has_full_table(lib, elf) ? SHT_SYMTAB : SHT_DYNSYM;
    for (Elf_Scn *section = NULL; (section = lib->elf_nextscn(elf, section));) {
        if (!lib->gelf_getshdr(section, &header) || header.sh_type != wanted) continue;
        add_table(symbols, lib, elf, section, header.sh_link);
    }
    sort(symbols);
}

void rbl_symbols_add_starts(rbl_symbols *symbols, const rbl_libdw *lib, Elf *elf) {
    GElf_Phdr part;
    for (int i = 0; !symbols->starts.len && i < MAX_HEADERS && lib->gelf_getphdr(elf, i, &part); i++) {
        if (part.p_type == PT_GNU_EH_FRAME) add_starts(symbols, lib, elf, &part);
    }
}

rbl_symbol rbl_symbols_at(const rbl_symbols *symbols, uint64_t address) {
    size_t before = rbl_count_before(symbols->named.items, symbols->named.len, sizeof(rbl_symbol), address);
    const rbl_symbol *named = before ? &symbols->named.items[before - 1] : NULL;
    for (const rbl_symbol *alias = named; alias && alias > symbols->named.items && (--alias)->start == named->start;) {
        if (is_better(alias, named)) named = alias;
    }
    if (named && address - named->start < named->size) return *named;
    before = rbl_count_before(symbols->starts.items, symbols->starts.len, sizeof(uint64_t), address);
    uint64_t start = before ? symbols->starts.items[before - 1] : address;
    return (rbl_symbol){.start = named && start <= named->start ? address : start};
}

rbl_symbol rbl_symbols_named(const rbl_symbols *symbols, const char *name) {
    for (size_t i = 0; i < symbols->named.len; i++) {
        if (strcmp(symbols->named.items[i].name, name) == 0) return symbols->named.items[i];
    }
    return (rbl_symbol){0};
}

void rbl_symbols_free(rbl_symbols *symbols) {
    RBL_VEC_FREE(&symbols->named);
    RBL_VEC_FREE(&symbols->starts);
}
#endif
