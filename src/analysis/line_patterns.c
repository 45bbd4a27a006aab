#include "analysis/line_patterns.h"

#include "analysis/call_path.h"
#include "base/text.h"

/* `+=` is taken to copy only if the line also spends over 1/COPY_GC_PARTS of its time in the GC. */
enum { COPY_GC_PARTS = 20 };

/* Names are separated by spaces. */
static const char *const METHODS[RBL_PATTERNS] = {
    [RBL_PATTERN_SEARCH] =
        "Array#include? Array#index Array#find_index Array#rindex Array#delete Array#assoc "
        "Array#rassoc Array#find Array#detect Enumerable#include? Enumerable#member? Enumerable#find "
        "Enumerable#detect Enumerable#find_index Hash#key Hash#value? Hash#has_value? Hash#rassoc",
    [RBL_PATTERN_COPY] = "Array#+ String#+ Hash#merge Kernel#dup Kernel#clone String#dup",
    [RBL_PATTERN_REGEXP_COMPILE] = "Regexp#initialize Regexp.new Regexp.compile Regexp.union",
    [RBL_PATTERN_REGEXP_MATCH] = "Regexp#match Regexp#match? Regexp#=~ Regexp#=== String#=~ String#match String#match? "
                                 "StringScanner#scan StringScanner#scan_until StringScanner#skip "
                                 "StringScanner#skip_until StringScanner#check StringScanner#check_until "
                                 "StringScanner#match? StringScanner#exist?",
    [RBL_PATTERN_EVAL] = "Kernel#eval Binding#eval",
    [RBL_PATTERN_METHOD_LIST] = "Kernel#methods Kernel#public_methods Kernel#private_methods Kernel#singleton_methods "
                                "Module#instance_methods Module#public_instance_methods "
                                "Module#private_instance_methods",
    [RBL_PATTERN_BACKTRACE] = "Kernel#caller Kernel#caller_locations Exception#backtrace Thread#backtrace",
    [RBL_PATTERN_EXPLICIT_GC] = "GC.start GC.compact GC#garbage_collect ObjectSpace.garbage_collect",
};

/* These take a String as well as a Regexp. */
static const char MAY_MATCH[] = "String#gsub String#gsub! String#sub String#sub! String#scan String#split String#[] "
                                "String#slice String#slice! String#index String#rindex String#partition "
                                "Enumerable#grep Enumerable#grep_v Kernel#!~";

/* With a block that compares, these search too. */
static const char MAY_SEARCH[] = "Array#any? Array#none? Array#select Array#filter Array#count Enumerable#any? "
                                 "Enumerable#none? Enumerable#select Enumerable#find_all Enumerable#count";

/* Without a block, these compile a String. */
static const char MAY_EVAL[] = "BasicObject#instance_eval Module#class_eval Module#module_eval";

static const char *find(rbl_text text, const char *part) {
    return text.len ? memmem(text.bytes, text.len, part, strlen(part)) : NULL;
}

static bool is_among(rbl_text name, const char *names) {
    for (rbl_text rest = rbl_text_of(names); name.len && rest.len;) {
        if (rbl_text_equal(rbl_text_split(&rest, ' '), name)) return true;
    }
    return false;
}

typedef struct {
    bool has_regexp, builds_regexp, matches, compares, appends, lacks_block;
} source_facts;

/* The offset of the character that closes a literal whose body starts at `at`; the line's length if there is none. */
static size_t end_of_literal(rbl_text line, size_t at, char close) {
    for (int braces = 0; at < line.len && (braces || line.bytes[at] != close); at++) {
        if (line.bytes[at] == '\\') {
            at++;
        } else {
            braces += (line.bytes[at] == '{') - (braces && line.bytes[at] == '}');
        }
    }
    return at < line.len ? at : line.len;
}

/* A slash after a value is a division, not a regexp. */
static bool expects_value(rbl_text before) {
    before = rbl_text_trim(before);
    return before.len == 0 || strchr("(,[{~=|&!?:", before.bytes[before.len - 1]) || rbl_text_ends(before, "when") ||
           rbl_text_ends(before, " if") || rbl_text_is(before, "if") || rbl_text_ends(before, "unless");
}

static void find_regexps(rbl_text line, source_facts *facts) {
    for (size_t at = 0; at < line.len && line.bytes[at] != '#'; at++) {
        char first = line.bytes[at];
        bool percent = rbl_text_starts(rbl_text_after(line, at), "%r") && at + 2 < line.len;
        bool regexp = percent || (first == '/' && expects_value((rbl_text){line.bytes, at}));
        if (!regexp && first != '"' && first != '\'') continue;
        size_t start = at + (percent ? 3 : 1);
        char open = line.bytes[start - 1];
        at = end_of_literal(line, start, (char)(open == '{' ? '}' : open == '(' ? ')' : open == '[' ? ']' : open));
        bool once = false;
        for (size_t flag = at + 1; flag < line.len && line.bytes[flag] >= 'a' && line.bytes[flag] <= 'z'; flag++)
            once |= line.bytes[flag] == 'o';
        facts->has_regexp |= regexp;
        facts->builds_regexp |= regexp && !once && find((rbl_text){line.bytes + start, at - start}, "#{");
    }
}

static source_facts facts_of(rbl_text line) {
    source_facts facts = {.compares = find(line, "==")};
    facts.lacks_block = line.len && !find(line, "&") && !find(line, " do") && !find(line, " {");
    find_regexps(line, &facts);
    facts.matches = find(line, "=~") || (facts.has_regexp && rbl_text_starts(line, "when "));
    const char *sign = find(line, "+=");
    rbl_text added = sign ? rbl_text_trim(rbl_text_after(line, (size_t)(sign - line.bytes) + 2)) : rbl_text_of("");
    facts.appends = added.len && !rbl_is_digit(*added.bytes) && !find(added, "size") && !find(added, ".length") &&
                    !find(added, ".count") && !find(added, ".sum") && !find(added, ".max") && !find(added, ".min");
    return facts;
}

bool rbl_builds_log_message(rbl_text line) {
    static const char *const CALLS[] = {".debug", ".info"};
    for (size_t i = 0; i < RBL_COUNT(CALLS); i++) {
        const char *call = find(line, CALLS[i]);
        if (!call) continue;
        rbl_text receiver = {line.bytes, (size_t)(call - line.bytes)};
        rbl_text rest = rbl_text_after(line, receiver.len + strlen(CALLS[i]));
        bool logger = rbl_text_ends(receiver, "ogger") || rbl_text_ends(receiver, "log") ||
                      rbl_text_ends(receiver, "LOGGER") || rbl_text_ends(receiver, "LOG");
        if (logger && !memchr(receiver.bytes, ' ', receiver.len) && !find(line, ";") &&
            (rbl_text_starts(rest, "(\"") || rbl_text_starts(rest, " \"")) && find(rest, "#{")) {
            return true;
        }
    }
    return false;
}

static rbl_line_pattern pattern_of_method(rbl_text name, const source_facts *facts) {
    for (int pattern = RBL_PATTERN_NONE + 1; pattern < RBL_PATTERNS; pattern++) {
        if (METHODS[pattern] && is_among(name, METHODS[pattern])) return (rbl_line_pattern)pattern;
    }
    if (facts->has_regexp && is_among(name, MAY_MATCH)) return RBL_PATTERN_REGEXP_MATCH;
    if (facts->lacks_block && is_among(name, MAY_EVAL)) return RBL_PATTERN_EVAL;
    return facts->compares && is_among(name, MAY_SEARCH) ? RBL_PATTERN_SEARCH : RBL_PATTERN_NONE;
}

/* The VM compiles a literal, matches with `=~` and adds with `+` in instructions that have no frame. */
static rbl_line_pattern pattern_without_frame(const source_facts *facts, bool allocates) {
    return facts->builds_regexp          ? RBL_PATTERN_REGEXP_COMPILE
           : facts->matches              ? RBL_PATTERN_REGEXP_MATCH
           : facts->appends && allocates ? RBL_PATTERN_APPEND_COPY
                                         : RBL_PATTERN_NONE;
}

rbl_line_pattern rbl_line_pattern_of(const rbl_spot_search *search, rbl_frame_id frame, rbl_text source) {
    const rbl_ruby_methods *methods = search->methods;
    source_facts facts = facts_of(source);
    uint64_t line = rbl_line_key(methods, frame);
    int64_t votes[RBL_PATTERNS] = {0};
    int64_t all = 0;
    int64_t frameless = 0;
    int64_t frameless_gc = 0;
    for (rbl_stack_id id = 1; id < search->weights.len; id++) {
        rbl_stack_id place = search->places.items[id];
        int64_t weight = search->weights.items[id];
        if (!weight || !place || rbl_line_key(methods, rbl_stack_at(methods->tables, place)->frame) != line) continue;
        const rbl_ruby_stack *stack = &methods->stacks.items[id];
        rbl_function_id yielder = rbl_yielding_method(methods, place);
        all += weight;
        if (stack->callee && stack->owner == place) {
            votes[pattern_of_method(rbl_name_of(methods->tables, stack->callee), &facts)] += weight;
        } else if (yielder && facts.compares && !facts.builds_regexp &&
                   pattern_of_method(rbl_name_of(methods->tables, yielder), &facts) == RBL_PATTERN_SEARCH) {
            votes[RBL_PATTERN_SEARCH] += weight;
        } else if (stack->owner == place) {
            frameless += weight;
            frameless_gc += stack->in_gc ? weight : 0;
        }
    }
    votes[pattern_without_frame(&facts, frameless_gc > frameless / COPY_GC_PARTS)] += frameless;
    for (int pattern = RBL_PATTERN_NONE + 1; pattern < RBL_PATTERNS; pattern++) {
        if (votes[pattern] > 0 && votes[pattern] >= all / 2) return (rbl_line_pattern)pattern;
    }
    return RBL_PATTERN_NONE;
}
