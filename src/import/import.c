#include "import/import.h"

#include "base/file_io.h"
#include "format/chunk.h"
#include "format/file_reader.h"
#include "import/gunzip.h"
#include "import/importers.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* A file is recognised by a prefix of this size, so that a huge or endless foreign one is refused at once. */
enum { PREFIX_SIZE = 64 << 10, BINARY_WINDOW = 512 };

typedef enum { FOREIGN, RECORDING, GZIP, UTF16, MARSHAL, JSON, RBSPY, PPROF, SUMMARY, COLLAPSED } container;

static bool is_binary(rbl_text bytes) {
    for (size_t i = 0; i < bytes.len && i < BINARY_WINDOW; i++) {
        uint8_t byte = (uint8_t)bytes.bytes[i];
        if (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r') return true;
    }
    return false;
}

static container recognise(rbl_text bytes) {
    bool whole = bytes.len < PREFIX_SIZE;
    if (!whole) bytes.len = PREFIX_SIZE;
    rbl_text text = rbl_text_without_bom(bytes);
    /* The .rbl reader has the right errors for a recording that is empty, cut short or altered. */
    if (memcmp(text.bytes, RBL_MAGIC, text.len < 4 ? text.len : 4) == 0) return RECORDING;
    if (rbl_text_starts(bytes, "\x1F\x8B")) return GZIP;
    if (rbl_text_starts(bytes, "\xFF\xFE") || rbl_text_starts(bytes, "\xFE\xFF")) return UTF16;
    if (rbl_text_starts(bytes, "\x04\x08")) return MARSHAL;
    rbl_text trimmed = rbl_text_trim(text);
    if (rbl_text_starts(trimmed, "{") && rbl_text_starts(rbl_text_trim(rbl_text_after(trimmed, 1)), "\"")) return JSON;
    if (rbl_text_starts(trimmed, "rbspy0") &&
        rbl_text_trim(rbl_text_line(&(rbl_text){trimmed.bytes, trimmed.len})).len == strlen("rbspy02"))
        return RBSPY;
    if (rbl_text_starts(trimmed, "# callgrind format") || rbl_text_starts(trimmed, "% self") ||
        rbl_text_starts(trimmed, "<?xml") || rbl_text_starts(trimmed, "<svg"))
        return SUMMARY;
    if (is_binary(bytes)) return rbl_looks_like_pprof(bytes, whole) ? PPROF : FOREIGN;
    return rbl_looks_like_collapsed(text, whole) ? COLLAPSED : FOREIGN;
}

static void refuse(rbl_builder *in) {
    in->status = rbl_fail(
        in->error, RBL_BAD_INPUT,
        "%s is not an rblens recording, nor a profile from stackprof, Vernier, rbspy, pf2, pprof or speedscope, "
        "nor collapsed stacks. Give a .rbl file made by 'rblens record', or one of those.",
        in->name);
}

static void read_document(rbl_builder *in, rbl_text bytes, bool marshal) {
    rbl_document document = {0};
    in->format = marshal ? "Marshal" : "JSON";
    (marshal ? rbl_parse_marshal : rbl_parse_json)(in, bytes, &document);
    rbl_value_at root = rbl_document_root(&document);
    if (!rbl_builder_ok(in)) {
        /* The parser has set the error. */
    } else if (rbl_is_map(rbl_member(root, "frames")) && rbl_is_text(rbl_member(root, "mode"))) {
        rbl_import_stackprof(in, root);
    } else if (rbl_is_map(rbl_member(root, "meta")) && rbl_is_list(rbl_member(root, "threads"))) {
        rbl_import_firefox(in, root);
    } else if (rbl_is_map(rbl_member(root, "shared")) && rbl_is_list(rbl_member(root, "profiles"))) {
        rbl_import_speedscope(in, root);
    } else if (rbl_is_list(rbl_member(root, "locations")) && rbl_is_list(rbl_member(root, "samples"))) {
        rbl_import_pf2(in, root);
    } else {
        refuse(in);
    }
    rbl_document_free(&document);
}

static rbl_status read_unpacked(rbl_profile *profile, rbl_text bytes, const char *name, rbl_error *error) {
    container found = recognise(bytes);
    if (found == RECORDING) return rbl_read_bytes(profile, bytes, name, error);
    if (found == UTF16) return rbl_fail(error, RBL_BAD_INPUT, "%s is in UTF-16. Save it as UTF-8.", name);
    if (found == GZIP) return rbl_fail(error, RBL_BAD_INPUT, "%s is gzipped twice. Unpack it once.", name);
    if (found == SUMMARY) {
        return rbl_fail(error, RBL_BAD_INPUT,
                        "%s is a picture, a summary or a callgrind file, which does not hold the samples. "
                        "Give the file that it was made from: rbspy keeps its raw files in ~/.cache/rbspy.",
                        name);
    }
    rbl_builder in = rbl_builder_begin(profile, name, bytes.len, error);
    switch (found) {
    case MARSHAL: read_document(&in, bytes, true); break;
    case JSON: read_document(&in, rbl_text_without_bom(bytes), false); break;
    case RBSPY: rbl_import_rbspy(&in, rbl_text_without_bom(bytes)); break;
    case PPROF: rbl_import_pprof(&in, bytes); break;
    case COLLAPSED: rbl_import_collapsed(&in, rbl_text_without_bom(bytes)); break;
    default: refuse(&in);
    }
    return rbl_builder_end(&in);
}

rbl_status rbl_import_bytes(rbl_profile *profile, rbl_text bytes, const char *name, rbl_error *error) {
    if (bytes.len > RBL_MAX_IMPORT_SIZE) {
        return rbl_fail(error, RBL_BAD_INPUT, "%s is past the limit of 1 GiB for another tool's file. Record less.",
                        name);
    }
    if (recognise(bytes) != GZIP) return read_unpacked(profile, bytes, name, error);
    rbl_buf unpacked = {0};
    rbl_status status = rbl_gunzip(bytes, &unpacked, name, error);
    if (status == RBL_OK) status = read_unpacked(profile, rbl_buf_text(&unpacked), name, error);
    rbl_buf_free(&unpacked);
    return status;
}

static rbl_status read_descriptor(rbl_profile *profile, int fd, rbl_buf *bytes, const char *name, rbl_error *error) {
    int failure = rbl_file_read(fd, bytes, PREFIX_SIZE);
    container found = recognise(rbl_buf_text(bytes));
    if (!failure && found == RECORDING) return rbl_read_rest(profile, fd, bytes, name, error);
    if (!failure && found != FOREIGN && found != UTF16 && found != SUMMARY)
        failure = rbl_file_read(fd, bytes, RBL_MAX_IMPORT_SIZE + 1);
    if (failure) return rbl_fail_io(error, "read", name, failure);
    return rbl_import_bytes(profile, rbl_buf_text(bytes), name, error);
}

rbl_status rbl_import_file(rbl_profile *profile, const char *path, rbl_error *error) {
    bool standard = strcmp(path, "-") == 0;
    const char *name = standard ? "the input" : path;
    int fd = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return rbl_fail_io(error, "read", name, errno);
    rbl_buf bytes = {0};
    rbl_status status = read_descriptor(profile, fd, &bytes, name, error);
    if (!standard) close(fd);
    rbl_buf_free(&bytes);
    return status;
}
