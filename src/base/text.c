#include "base/text.h"

#include <math.h>

size_t rbl_utf8_next(rbl_text text, uint32_t *code) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text.len == 0) return 0;
    uint8_t first = (uint8_t)text.bytes[0];
    *code = first;
    if (first < 0x80) return 1;
    if (first < 0xC0 || first >= 0xF8) return 0;

    size_t len = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
    if (len > text.len) return 0;
    uint32_t value = first & (0x7FU >> len);
    for (size_t i = 1; i < len; i++) {
        uint8_t byte = (uint8_t)text.bytes[i];
        if ((byte & 0xC0) != 0x80) return 0;
        value = value << 6 | (byte & 0x3FU);
    }
    if (value < lowest[len] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF)) return 0;
    *code = value;
    return len;
}

rbl_text rbl_text_split(rbl_text *rest, char separator) {
    const char *found = memchr(rest->bytes, separator, rest->len);
    rbl_text front = {rest->bytes, found ? (size_t)(found - rest->bytes) : rest->len};
    *rest = rbl_text_after(*rest, front.len + (found != NULL));
    return front;
}

rbl_text rbl_text_line(rbl_text *rest) {
    rbl_text line = rbl_text_split(rest, '\n');
    line.len -= rbl_text_ends(line, "\r");
    return line;
}

static bool is_space(char letter) {
    return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
}

rbl_text rbl_text_trim(rbl_text text) {
    while (text.len > 0 && is_space(text.bytes[0])) text = rbl_text_after(text, 1);
    while (text.len > 0 && is_space(text.bytes[text.len - 1])) text.len--;
    return text;
}

static bool take(rbl_text *rest, char letter) {
    if (rest->len == 0 || rest->bytes[0] != letter) return false;
    *rest = rbl_text_after(*rest, 1);
    return true;
}

/* Appends the leading digits of `rest` to `value`, and returns their number. */
static size_t take_digits(rbl_text *rest, double *value) {
    size_t count = 0;
    for (; count < rest->len && rest->bytes[count] >= '0' && rest->bytes[count] <= '9'; count++) {
        *value = *value * 10 + (rest->bytes[count] - '0');
    }
    *rest = rbl_text_after(*rest, count);
    return count;
}

bool rbl_text_number(rbl_text *rest, double *out) {
    double value = 0;
    double exponent = 0;
    bool negative = take(rest, '-');
    if (take_digits(rest, &value) == 0) return false;
    size_t decimals = take(rest, '.') ? take_digits(rest, &value) : 0;
    if (take(rest, 'e') || take(rest, 'E')) {
        bool down = !take(rest, '+') && take(rest, '-');
        if (take_digits(rest, &exponent) == 0) return false;
        if (down) exponent = -exponent;
    }
    exponent -= (double)decimals;
    if (exponent != 0) value = exponent < 0 ? value / pow(10, -exponent) : value * pow(10, exponent);
    *out = negative ? -value : value;
    return isfinite(value);
}

uint64_t rbl_text_count(rbl_text digits, uint64_t most) {
    uint64_t count = 0;
    for (size_t i = 0; i < digits.len; i++) {
        uint64_t digit = (uint64_t)(digits.bytes[i] - '0');
        if (digit > 9 || digit > most || count > (most - digit) / 10) return 0;
        count = count * 10 + digit;
    }
    return count;
}

bool rbl_text_hex(rbl_text digits, uint32_t *out) {
    static const char DIGITS[] = "0123456789abcdef0123456789ABCDEF";
    *out = 0;
    for (size_t i = 0; i < digits.len; i++) {
        const char *found = memchr(DIGITS, digits.bytes[i], sizeof DIGITS - 1);
        if (!found) return false;
        *out = *out << 4 | (uint32_t)(found - DIGITS) % 16;
    }
    return true;
}

bool rbl_text_size(rbl_text text, int64_t *out) {
    double size = 0;
    text = rbl_text_trim(text);
    if (!rbl_text_number(&text, &size)) return false;
    text = rbl_text_trim(text);
    static const char PREFIXES[] = "kmg";
    const char *prefix = text.len ? memchr(PREFIXES, text.bytes[0] | ' ', sizeof PREFIXES - 1) : NULL;
    for (const char *letter = PREFIXES; prefix && letter <= prefix; letter++) size *= 1000;
    text = rbl_text_after(text, prefix != NULL);
    if (!(text.len == 0 || rbl_text_is(text, "B") || rbl_text_is(text, "b")) || !(size >= 1 && size < 1e18))
        return false;
    *out = (int64_t)size;
    return true;
}

size_t rbl_text_index(rbl_text text, const char *const *names, size_t count) {
    size_t index = 0;
    while (index < count && !rbl_text_is(text, names[index])) index++;
    return index;
}
