#include "report/markdown_escape.h"

#include "base/escape.h"
#include "base/text.h"

enum { MAX_CODE = 300 };

static const char *replace_markup(char letter) {
    switch (letter) {
    case '\\': return "&#92;";
    case '`': return "&#96;";
    case '|': return "&#124;";
    case '*': return "\\*";
    case '_': return "\\_";
    case '~': return "\\~";
    case '$': return "\\$";
    case '[': return "\\[";
    case '<': return "&lt;";
    case '&': return "&amp;";
    case '@': return "<span>@</span>"; /* or GitHub would take it for a mention */
    default: return NULL;
    }
}

static const char *replace_links(char letter) {
    return letter == ':' ? "<span>:</span>" : letter == '.' ? "<span>.</span>" : replace_markup(letter);
}

static bool has(rbl_text text, const char *part) {
    while (text.len > 0 && !rbl_text_starts(text, part)) text = rbl_text_after(text, 1);
    return text.len > 0;
}

void rbl_markdown_text(rbl_out *out, rbl_text text) {
    rbl_out_printable(out, text, has(text, "://") || has(text, "www.") ? replace_links : replace_markup);
}

void rbl_markdown_code(rbl_out *out, rbl_text text) {
    bool cut = text.len > MAX_CODE;
    if (cut) text.len = MAX_CODE;
    bool plain = text.len > 0 && !has(text, "`") && !has(text, "|");
    rbl_out_puts(out, plain ? "`" : "<code>");
    if (plain) rbl_out_printable(out, text, NULL);
    if (!plain) rbl_markdown_text(out, text);
    rbl_out_printf(out, "%s%s", cut ? "..." : "", plain ? "`" : "</code>");
}
