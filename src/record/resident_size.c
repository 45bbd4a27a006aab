#include "record/resident_size.h"

#include "base/file_io.h"
#include "base/os.h"
#include "base/text.h"

#include <unistd.h>

enum { MAX_STATM_SIZE = 256 };

void rbl_resident_size_parse(rbl_text statm, rbl_memory_reading *reading) {
    int64_t page = sysconf(_SC_PAGESIZE);
    (void)rbl_text_split(&statm, ' ');
    int64_t resident = (int64_t)rbl_text_count(rbl_text_split(&statm, ' '), UINT32_MAX);
    int64_t shared = (int64_t)rbl_text_count(rbl_text_split(&statm, ' '), UINT32_MAX);
    if (resident == 0 || page <= 0) return;
    rbl_memory_set(reading, RBL_MEMORY_RSS, resident * page);
    rbl_memory_set(reading, RBL_MEMORY_FILE_RSS, rbl_min(shared, resident) * page);
}

void rbl_resident_size_read(rbl_memory_reading *reading) {
    int64_t all = 0;
    int64_t of_files = 0;
    if (rbl_os_resident_size(&all, &of_files)) {
        rbl_memory_set(reading, RBL_MEMORY_RSS, all);
        rbl_memory_set(reading, RBL_MEMORY_FILE_RSS, of_files);
    }
    rbl_buf statm = {0};
    if (RBL_LINUX && rbl_file_load("/proc/self/statm", MAX_STATM_SIZE, &statm) == 0)
        rbl_resident_size_parse(rbl_buf_text(&statm), reading);
    rbl_buf_free(&statm);
}
