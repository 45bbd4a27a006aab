#include "elf/loaded_image.h"

#include "base/text.h"

#include <ctype.h>
#include <elf.h>

enum { MAX_HEADERS = 64, MAX_DYNAMIC = 256, MAX_CHAIN = 1 << 12, PAGE = 4096 };
enum { MAX_SEARCHED = 64 << 20, DESCRIPTION_SIZE = 48 };

bool rbl_image_at(const rbl_vm *vm, rbl_addr header, rbl_image *out) {
    Elf64_Ehdr file;
    Elf64_Phdr parts[MAX_HEADERS];
    if (!rbl_vm_read(vm, header, &file, sizeof file) || memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 ||
        file.e_ident[EI_CLASS] != ELFCLASS64 || file.e_phnum > MAX_HEADERS ||
        !rbl_vm_read(vm, header + file.e_phoff, parts, file.e_phnum * sizeof *parts)) {
        return false;
    }
    *out = (rbl_image){0};
    rbl_addr fixed_end = 0;
    for (const Elf64_Phdr *part = parts; part < parts + file.e_phnum; part++) {
        if (part->p_type == PT_LOAD && out->segment_count == 0) out->bias = header - (part->p_vaddr - part->p_offset);
        if (part->p_type == PT_LOAD && out->segment_count < RBL_MAX_SEGMENTS) {
            rbl_addr start = out->bias + part->p_vaddr;
            uint64_t size = part->p_memsz < MAX_SEARCHED ? part->p_memsz : MAX_SEARCHED;
            out->segments[out->segment_count++] = (rbl_load_segment){start, start + size, (part->p_flags & PF_W) != 0};
        }
        if (part->p_type == PT_DYNAMIC) out->dynamic = part->p_vaddr;
        if (part->p_type == PT_GNU_RELRO) fixed_end = part->p_vaddr + part->p_memsz;
    }
    if (out->dynamic) out->dynamic += out->bias;
    fixed_end += out->bias;
    for (rbl_load_segment *segment = out->segments; segment < out->segments + out->segment_count; segment++) {
        if (segment->writable && segment->start < fixed_end && fixed_end <= segment->end) segment->start = fixed_end;
    }
    return out->segment_count > 0;
}

/* glibc relocates the dynamic section's pointers in place, and musl does not. */
static rbl_addr dynamic_pointer(const rbl_vm *vm, const rbl_image *image, int64_t tag) {
    Elf64_Dyn entry;
    for (size_t i = 0; image->dynamic && i < MAX_DYNAMIC; i++) {
        if (!rbl_vm_read(vm, image->dynamic + i * sizeof entry, &entry, sizeof entry) || entry.d_tag == DT_NULL) break;
        if (entry.d_tag == tag) return entry.d_un.d_ptr + (entry.d_un.d_ptr < image->bias ? image->bias : 0);
    }
    return 0;
}

static rbl_addr address_if_named(const rbl_vm *vm, const rbl_image *image, uint32_t index, const char *name) {
    Elf64_Sym symbol;
    char found[32];
    size_t len = strlen(name) + 1;
    bool same =
        rbl_vm_read(vm, dynamic_pointer(vm, image, DT_SYMTAB) + index * sizeof symbol, &symbol, sizeof symbol) &&
        symbol.st_shndx != SHN_UNDEF && len <= sizeof found &&
        rbl_vm_read(vm, dynamic_pointer(vm, image, DT_STRTAB) + symbol.st_name, found, len) &&
        memcmp(found, name, len) == 0;
    return same ? image->bias + symbol.st_value : 0;
}

/* A GNU hash table is four counts, a Bloom filter, the buckets, and per symbol a hash whose low bit ends its chain. */
static rbl_addr by_gnu_hash(const rbl_vm *vm, const rbl_image *image, rbl_addr table, const char *name) {
    uint32_t head[4];
    if (!rbl_vm_read(vm, table, head, sizeof head) || head[0] == 0) return 0;
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++) hash = hash * 33 + (uint8_t)*at;
    rbl_addr buckets = table + sizeof head + (uint64_t)head[2] * RBL_WORD;
    uint32_t index = rbl_vm_u32(vm, buckets, (int64_t)(hash % head[0]) * 4);
    for (int steps = 0; index && index >= head[1] && steps < MAX_CHAIN; steps++, index++) {
        uint32_t link = rbl_vm_u32(vm, buckets, ((int64_t)head[0] + index - head[1]) * 4);
        rbl_addr address = (link | 1) == (hash | 1) ? address_if_named(vm, image, index, name) : 0;
        if (address || link & 1) return address;
    }
    return 0;
}

static rbl_addr by_elf_hash(const rbl_vm *vm, const rbl_image *image, rbl_addr table, const char *name) {
    uint32_t buckets = rbl_vm_u32(vm, table, 0);
    uint32_t hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (uint8_t)*at;
        hash = (hash ^ (hash >> 24 & 0xF0)) & 0x0FFFFFFF;
    }
    uint32_t index = buckets ? rbl_vm_u32(vm, table, (2 + (int64_t)(hash % buckets)) * 4) : 0;
    for (int steps = 0; index && steps < MAX_CHAIN; steps++) {
        rbl_addr address = address_if_named(vm, image, index, name);
        if (address) return address;
        index = rbl_vm_u32(vm, table, (2 + (int64_t)buckets + index) * 4);
    }
    return 0;
}

rbl_addr rbl_image_export(const rbl_vm *vm, const rbl_image *image, const char *name) {
    rbl_addr table = dynamic_pointer(vm, image, DT_GNU_HASH);
    if (table) return by_gnu_hash(vm, image, table, name);
    return by_elf_hash(vm, image, dynamic_pointer(vm, image, DT_HASH), name);
}

/* Copies the "3.4.8" that begins `text`, and returns its length; else 0. */
static size_t copy_version(rbl_text text, char version[RBL_VERSION_SIZE]) {
    size_t len = 0;
    for (int part = 0; part < 3; part++) {
        if (part > 0 && (len == text.len || text.bytes[len++] != '.')) return 0;
        size_t first = len;
        while (len < text.len && len - first < 4 && isdigit((unsigned char)text.bytes[len])) len++;
        if (len == first) return 0;
    }
    memcpy(version, text.bytes, len);
    version[len] = '\0';
    return len;
}

/* Tests for a function, since a program that embeds libruby may have its own copy of the variable ruby_version. */
bool rbl_image_exports_ruby(const rbl_vm *vm, const rbl_image *image, char version[RBL_VERSION_SIZE]) {
    if (!rbl_image_export(vm, image, "ruby_init")) return false;
    char text[RBL_VERSION_SIZE];
    version[0] = '\0';
    if (rbl_vm_read(vm, rbl_image_export(vm, image, "ruby_version"), text, sizeof text)) {
        copy_version((rbl_text){text, sizeof text}, version);
    }
    return true;
}

/* Matches "ruby 3.4.8 (2025-". Some versions have "p20" or "dev" after the number. */
static bool is_description(rbl_text text, char version[RBL_VERSION_SIZE]) {
    if (!rbl_text_starts(text, "ruby ")) return false;
    size_t at = strlen("ruby ");
    size_t len = copy_version((rbl_text){text.bytes + at, text.len - at}, version);
    for (at += len; at < text.len && isalnum((unsigned char)text.bytes[at]);) at++;
    return len && rbl_text_starts((rbl_text){text.bytes + at, text.len - at}, " (20");
}

bool rbl_image_contains_ruby(const rbl_vm *vm, const rbl_image *image, char version[RBL_VERSION_SIZE]) {
    char text[PAGE + DESCRIPTION_SIZE];
    /* Constants come after code. */
    for (size_t i = image->segment_count; i-- > 0;) {
        const rbl_load_segment *segment = &image->segments[i];
        for (rbl_addr at = segment->start; !segment->writable && at < segment->end; at += PAGE) {
            size_t len = segment->end - at < sizeof text ? (size_t)(segment->end - at) : sizeof text;
            if (!rbl_vm_read(vm, at, text, len)) break;
            for (const char *hit = text; (hit = memmem(hit, (size_t)(text + len - hit), "ruby ", 5)); hit++) {
                if (is_description((rbl_text){hit, (size_t)(text + len - hit)}, version)) return true;
            }
        }
    }
    version[0] = '\0';
    return false;
}
