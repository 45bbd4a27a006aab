#include "export/output_file.h"

#include "base/cancellation.h"
#include "base/text.h"
#include "export/export.h"
#include "format/file_reader.h"
#include "profile/mode_choice.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

bool rbl_output_is_recording(const char *path) {
    return rbl_text_ends(rbl_text_of(path), ".rbl");
}

rbl_status rbl_output_check(const char *path, rbl_error *error) {
    if (!rbl_output_is_recording(path) && !rbl_format_for_path(path, error)) return RBL_USAGE;
    /* To open and close a FIFO would end its reader's input. */
    struct stat about;
    if (!rbl_output_is_recording(path) && stat(path, &about) == 0 && S_ISFIFO(about.st_mode))
        return access(path, W_OK) == 0 ? RBL_OK : rbl_fail_io(error, "write", path, errno);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd >= 0) unlink(path);
    if (fd < 0 && errno == EEXIST) fd = open(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
    if (fd < 0) return rbl_fail_io(error, "write", path, errno);
    close(fd);
    return RBL_OK;
}

rbl_status rbl_output_read(rbl_profile *profile, rbl_text recording, rbl_error *error) {
    rbl_status status = rbl_read_bytes(profile, recording, "the recording", error);
    if (status == RBL_OK) status = rbl_profile_apply_mode(profile, error);
    if (status != RBL_OK) return status;
    return !rbl_cancelled() && rbl_profile_finish(profile) && !rbl_cancelled() ? RBL_OK : rbl_fail_memory(error);
}

rbl_status rbl_output_copy(rbl_text recording, const char *path, rbl_error *error) {
    rbl_out *out = NULL;
    rbl_status status = rbl_out_open(path, &out, error);
    if (status != RBL_OK) return status;
    rbl_out_put(out, recording.bytes, recording.len);
    return rbl_out_close(out, error);
}

rbl_status rbl_output_export(const rbl_profile *profile, const char *name, const char *path, rbl_error *error) {
    const rbl_format *format = rbl_format_for_path(name, error);
    return format ? rbl_export(profile, format, &(rbl_export_options){0}, path, error) : RBL_USAGE;
}
