#include "cli/record_output.h"

#include "base/file_io.h"
#include "cli/cli.h"
#include "cli/sudo_files.h"
#include "export/output_file.h"
#include "format/chunk.h"
#include "format/file_reader.h"
#include "profile/folding.h"
#include "report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

bool rbl_record_output_is_stdout(const rbl_record_output *destination) {
    return destination->output && strcmp(destination->output, "-") == 0;
}

static void name_default(rbl_record_output *output, pid_t pid) {
    char stamp[32] = "";
    time_t now = time(NULL);
    (void)strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime(&now));
    (void)snprintf(output->named, sizeof output->named, "rblens-%ld-%s.rbl", (long)pid, stamp);
    output->output = output->named;
}

static rbl_status check(const rbl_record_output *output, const char *path, rbl_error *error) {
    rbl_error cause;
    rbl_status status = rbl_sudo_check(path, &cause);
    if (status == RBL_OK) return status;
    bool unnamed = output->output == output->named;
    return rbl_fail(error, status, "%s%s", cause.message, unnamed ? " Or add -o - to write to stdout." : "");
}

/* An export is made from a recording file beside it, which survives if rblens is killed. */
rbl_status rbl_record_output_choose(rbl_record_output *destination, pid_t pid, const char *spool, rbl_error *error) {
    rbl_record_output *output = destination;
    bool to_stdout = rbl_record_output_is_stdout(output);
    if (to_stdout && !spool) return RBL_OK;
    if (!output->output) name_default(output, pid);
    char directory[PATH_MAX] = "";
    char suffix[32] = "";
    if (!rbl_output_is_recording(output->output)) (void)snprintf(suffix, sizeof suffix, ".%ld.rbl", (long)pid);
    if (output->output[0] != '/' && !getcwd(directory, sizeof directory)) {
        return rbl_fail_io(error, "write", output->output, errno);
    }
    const char *base = to_stdout ? spool : directory;
    if (snprintf(output->recording, PATH_MAX, "%s%s%s%s", base, *base ? "/" : "", output->output, suffix) >= PATH_MAX) {
        return rbl_fail_io(error, "write", output->output, ENAMETOOLONG);
    }
    rbl_status status = to_stdout ? RBL_OK : check(output, output->output, error);
    return status == RBL_OK && *suffix ? check(output, output->recording, error) : status;
}

static int put(rbl_record_output *output, rbl_text bytes) {
    output->written += bytes.len;
    if (!output->recording[0] && !output->quiet && output->written <= RBL_STREAM_KEPT) {
        rbl_buf_put(&output->streamed, bytes.bytes, bytes.len);
    }
    return rbl_file_write(output->fd, bytes.bytes, bytes.len);
}

static int begin(rbl_record_output *output) {
    output->begun = true;
    rbl_buf header = {0};
    rbl_header_put(&header);
    int failure = header.failed ? ENOMEM : put(output, rbl_buf_text(&header));
    rbl_buf_free(&header);
    return failure;
}

rbl_status rbl_record_output_append(rbl_record_output *destination, rbl_text chunks, rbl_error *error) {
    if (!destination->begun) destination->fd = STDOUT_FILENO;
    if (!destination->begun && destination->recording[0] &&
        rbl_sudo_open(destination->recording, O_WRONLY | O_CREAT | O_TRUNC, &destination->fd, error) != RBL_OK) {
        return RBL_IO;
    }
    int failure = destination->begun ? 0 : begin(destination);
    if (!failure) failure = put(destination, chunks);
    const char *name = destination->recording[0] ? destination->recording : "the output";
    return failure ? rbl_fail_io(error, "write", name, failure) : RBL_OK;
}

static rbl_status copy_to_stdout(const char *path, rbl_error *error) {
    rbl_buf bytes = {0};
    int fd = -1;
    if (rbl_sudo_open(path, O_RDONLY, &fd, error) != RBL_OK) return RBL_IO;
    int failure = rbl_file_read(fd, &bytes, SIZE_MAX);
    close(fd);
    rbl_status status =
        failure ? rbl_fail_io(error, "read", path, failure) : rbl_output_copy(rbl_buf_text(&bytes), "-", error);
    rbl_buf_free(&bytes);
    return status;
}

static void summarize(const rbl_record_output *output, const rbl_profile *profile) {
    rbl_say_warnings(profile);
    rbl_buf text = {0};
    rbl_out *out = rbl_out_memory(&text);
    if (!out) return;
    (void)rbl_report_brief(profile, out);
    if (rbl_out_close(out, NULL) == RBL_OK) (void)rbl_file_write(STDERR_FILENO, text.items, text.len);
    rbl_buf_free(&text);
    const char *quote = strchr(output->output, ' ') ? "'" : "";
    if (rbl_output_is_recording(output->output)) {
        rbl_say("saved. Read it with: rblens report %s%s%s", quote, output->output, quote);
    } else if (!rbl_record_output_is_stdout(output)) {
        rbl_say("saved to %s", output->output);
    }
}

/* A device, such as /dev/null, cannot be read back. */
static bool is_readable(const rbl_record_output *output) {
    struct stat file;
    if (!output->recording[0]) return output->streamed.len == output->written;
    return stat(output->recording, &file) != 0 || S_ISREG(file.st_mode);
}

typedef struct {
    const rbl_profile *profile;
    const char *output; /* names the format */
} export_job;

static rbl_status write_export(const void *context, const char *path, rbl_error *error) {
    const export_job *job = context;
    return rbl_output_export(job->profile, job->output, path, error);
}

rbl_status rbl_record_output_conclude(rbl_record_output *destination, rbl_error *error) {
    const rbl_record_output *output = destination;
    bool to_stdout = rbl_record_output_is_stdout(output);
    bool exporting = !rbl_output_is_recording(output->output) && !to_stdout;
    rbl_status status = to_stdout && output->recording[0] ? copy_to_stdout(output->recording, error) : RBL_OK;
    if (status != RBL_OK || (output->quiet && !exporting) || !is_readable(output)) return status;

    rbl_profile profile = {.fold_above = exporting ? 0 : RBL_FOLD_ABOVE};
    status = output->recording[0] ? rbl_read_file(&profile, output->recording, error)
                                  : rbl_read_bytes(&profile, rbl_buf_text(&output->streamed), "the recording", error);
    if (status == RBL_OK && !(rbl_profile_finish(&profile) && rbl_profile_fold(&profile)))
        status = rbl_fail_memory(error);
    if (status == RBL_OK && exporting)
        status = rbl_sudo_write(output->output, write_export, &(export_job){&profile, output->output}, error);
    if (exporting && status == RBL_OK) unlink(output->recording);
    if (exporting && status != RBL_OK) rbl_say("the recording is kept in %s", output->recording);
    if (status == RBL_OK && !output->quiet) summarize(output, &profile);
    rbl_profile_free(&profile);
    return status;
}

void rbl_record_output_free(rbl_record_output *destination) {
    if (destination->begun && destination->recording[0]) close(destination->fd);
    rbl_buf_free(&destination->streamed);
}
