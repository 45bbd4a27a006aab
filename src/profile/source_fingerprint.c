#include "profile/source_fingerprint.h"

#include "base/text.h"

#include <zlib.h>

int64_t rbl_digest(rbl_text source) {
    uLong sum = 0;
    for (rbl_text rest = rbl_text_without_bom(source); rest.len > 0;) {
        rbl_text part = rbl_text_split(&rest, '\r');
        sum = crc32(sum, (const Bytef *)part.bytes, (uInt)part.len);
    }
    return (int64_t)sum + 1;
}
