# make          the rblens binary, and the extension for RUBY
# make test     the tests          make demo     profile RDoc
# make install  under PREFIX       make verify   the long matrices and soaks
#
# PORTABLE=1 leaves out every Linux-only call. WERROR=1 makes warnings errors. SANITIZE=1 adds ASan and UBSan.

BUILD ?= build
RUBY ?= ruby
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g

FLAGS := -std=c11 -D_GNU_SOURCE -Isrc -Wall -Wextra
FLAGS += $(if $(PORTABLE),-DRBL_PORTABLE) $(if $(WERROR),-Werror)
FLAGS += $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
LIBS := -lz -lm -lpthread

CORE := $(wildcard $(addsuffix /*.c,$(addprefix src/,base profile vm report export)))
CLI := $(wildcard src/cli/*.c)
C_TESTS := $(patsubst test/c/%.c,$(BUILD)/test/%,$(wildcard test/c/*_test.c test/c/*/*_test.c))
C_SUPPORT := $(wildcard test/c/support/*.c)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

.PHONY: all binary c-tests clean FORCE
.SECONDARY:

all: binary
binary: $(BUILD)/rblens
c-tests: $(C_TESTS)

# Changing the compiler or a switch rebuilds everything.
$(BUILD)/flags: FORCE
	@mkdir -p $(@D)
	@echo '$(CC) $(FLAGS) $(CFLAGS)' | cmp -s - $@ || echo '$(CC) $(FLAGS) $(CFLAGS)' > $@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(if $(filter test/%,$<),-Itest/c) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/libcore.a: $(call objects,$(CORE))
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/rblens: $(call objects,$(CLI)) $(BUILD)/libcore.a
	$(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/test/%: $(BUILD)/obj/test/c/%.o $(call objects,$(C_SUPPORT)) $(BUILD)/libcore.a
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
