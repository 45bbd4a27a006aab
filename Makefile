# make          the rblens binary, and the extension for RUBY
# make test     the tests          make demo     profile RDoc
# make check    a quick part of them, which installs nothing
# make install  under PREFIX       make verify   the long matrices, resuming where they stopped
# make lint     style and types    make bench    the costs, beside the peers
# make packages the gems, a .deb and a self-contained binary        make arm64    that binary, cross-built
#
# PORTABLE=1 leaves out every Linux-only call. WERROR=1 makes warnings errors. SANITIZE=1 adds ASan and UBSan.
# STATIC=1 makes a binary that needs no library. PORTABLE=darwin builds the macOS code on Linux, against test/darwin.

BUILD ?= build
RUBY ?= ruby
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g

# The core is compiled once, for the binary and for each Ruby's extension.
FLAGS := -std=c11 -D_GNU_SOURCE -Isrc -I$(BUILD) -Wall -Wextra -fPIC -fvisibility=hidden
FLAGS += $(if $(PORTABLE),-DRBL_PORTABLE) $(if $(WERROR),-Werror)
FLAGS += $(if $(filter darwin,$(PORTABLE)),-DRBL_DARWIN=1 -idirafter test/darwin)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
FLAGS += $(SANITIZERS)
FLAGS += $(if $(STATIC),-DRBL_STATIC -static)
# Reading other processes needs Linux.
OUTSIDE := $(if $(PORTABLE),,$(filter Linux,$(shell uname -s)))
# For C++ and Rust names, the better of two static libraries, if the compiler has either.
has = $(and $(OUTSIDE),$(wildcard $(shell $(CC) -print-file-name=$(1))),$(shell echo | $(CC) -include $(2) -E - >/dev/null 2>&1 && echo $(1)))
ifndef DEMANGLER
DEMANGLER := $(or $(call has,libiberty.a,libiberty/demangle.h),$(call has,libsupc++.a,elfutils/libdw.h))
endif
FLAGS += $(if $(DEMANGLER),$(if $(filter libiberty.a,$(DEMANGLER)),-DRBL_LIBIBERTY,-DRBL_LIBSUPCXX))
LIBS := -lz -lm -lpthread $(if $(OUTSIDE),-ldl -lrt) $(addprefix -l:,$(DEMANGLER))

PARTS := base profile format vm record analysis report export import push $(if $(OUTSIDE),elf unwind remote remote/ptrace remote/bpf)
CORE := $(wildcard $(addsuffix /*.c,$(addprefix src/,$(PARTS))))
CLI := $(wildcard src/cli/*.c $(if $(OUTSIDE),src/cli/remote/*.c))
C_TESTS := $(patsubst test/c/%.c,$(BUILD)/test/%,$(wildcard test/c/*_test.c test/c/*/*_test.c))
C_TESTS := $(if $(OUTSIDE),$(C_TESTS) $(BUILD)/test/attach_fuzz $(BUILD)/test/native_unwind,$(filter-out $(BUILD)/test/elf/% $(BUILD)/test/unwind/% $(BUILD)/test/bpf/% $(BUILD)/test/remote/% $(BUILD)/test/failure/%,$(C_TESTS)))
C_SUPPORT := $(wildcard test/c/support/*.c)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

LIB := $(patsubst %,$(BUILD)/%,$(shell find lib -name '*.rb'))

.PHONY: all binary ext c-tests demo check test lint verify bench install packages arm64 arm64-ruby clean FORCE
.SECONDARY:

all: binary $(if $(shell command -v $(RUBY)),ext)
binary: $(BUILD)/rblens $(LIB)
c-tests: $(C_TESTS)

# Changing the compiler or a switch rebuilds everything.
$(BUILD)/flags: FORCE
	@mkdir -p $(@D)
	@echo '$(CC) $(FLAGS) $(CFLAGS)' | cmp -s - $@ || echo '$(CC) $(FLAGS) $(CFLAGS)' > $@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(if $(filter test/%,$<),-Itest/c -idirafter test/darwin) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# It is made each time, since installing clang or libbpf changes it, but replaced only if it differs.
$(BUILD)/rblens_bpf.h: FORCE
	@mkdir -p $(@D)
	@RBLENS_BPF_FLAGS='$(if $(WERROR),-Wall -Wextra -Werror)' sh src/remote/bpf/embed_program.sh $(CC) > $@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

$(call objects,$(wildcard src/remote/bpf/*.c)): $(BUILD)/rblens_bpf.h

$(BUILD)/rblens_viewer.h: $(wildcard src/viewer/*)
	@mkdir -p $(@D)
	@sh src/viewer/embed.sh > $@.new && mv $@.new $@

$(call objects,src/export/html_page.c): $(BUILD)/rblens_viewer.h

$(BUILD)/libcore.a: $(call objects,$(CORE))
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/rblens: $(call objects,$(CLI)) $(BUILD)/libcore.a
	$(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/test/%: $(BUILD)/obj/test/c/%.o $(call objects,$(C_SUPPORT)) $(BUILD)/libcore.a
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

comma := ,
$(BUILD)/test/failure/%: LDFLAGS += $(addprefix -Wl$(comma)--wrap=,malloc calloc realloc strdup free write regcomp)

$(BUILD)/test/attach_fuzz: $(call objects,test/attach/fuzz.c $(C_SUPPORT)) $(BUILD)/libcore.a
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/test/native_unwind: $(call objects,test/native/unwind.c $(C_SUPPORT)) $(BUILD)/libcore.a
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/lib/%.rb: lib/%.rb
	@mkdir -p $(@D) && cp $< $@

# Each Ruby's extension goes under $(BUILD)/lib/rblens/ABI, where the binary finds it.
ABI = $(shell $(RUBY) --disable-gems -r./lib/rblens/extension -e 'print RbLens::Extension::ABI')
HEADERS = $(shell $(RUBY) -rrbconfig -e 'print RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir").join(" ")')
# clang objects to flags that a Ruby passes on from its own compiler, and to the macros of 2.7.
ext: STRICT = -Wall -Wextra -Werror -Wno-ignored-optimization-argument -Wno-compound-token-split-by-macro
ext: EXT_FLAGS = $(CFLAGS) $(if $(PORTABLE),-DRBL_PORTABLE) $(if $(WERROR),$(STRICT) $(addprefix -isystem ,$(HEADERS)))
ext: EXT_FLAGS += $(if $(SANITIZE),$(SANITIZERS) -DRBL_SANITIZE -O1)
ext: EXT_CC = $(if $(or $(SANITIZE),$(filter-out default,$(origin CC))),RBLENS_CC='$(CC)')
ext: $(LIB) $(BUILD)/libcore.a $(if $(SANITIZE),$(BUILD)/sanitizers)
	@mkdir -p $(BUILD)/ext/$(ABI) $(BUILD)/lib/rblens/$(ABI)
	@cd $(BUILD)/ext/$(ABI) && echo $(EXT_CC) $(EXT_FLAGS) $(abspath $(BUILD)) $(wildcard src/inproc/*.c src/inproc/*/*.c ext/*/*.c) > wanted && \
	if ! cmp -s wanted configured || [ '$(CURDIR)/ext/rblens/extconf.rb' -nt configured ]; then \
		rm -f *.o *.d *.c && $(EXT_CC) RBLENS_CFLAGS='$(EXT_FLAGS)' RBLENS_CORE='$(abspath $(BUILD))/libcore.a' \
		$(RUBY) '$(CURDIR)/ext/rblens/extconf.rb' >&2 && cp wanted configured; fi
	@env -u MAKEFLAGS $(MAKE) -s -j2 -C $(BUILD)/ext/$(ABI) install-so RUBYARCHDIR='$(abspath $(BUILD))/lib/rblens/$(ABI)'

# The LD_PRELOAD that a Ruby needs to load an extension with sanitizers. Before LLVM 18 a forked child can hang in it.
SANITIZER_LIB ?= $(lastword $(foreach version,1[89] [2-9][0-9],\
	$(wildcard /usr/lib/llvm-$(version)/lib/clang/*/lib/linux/libclang_rt.asan-$(shell uname -m).so)))
$(BUILD)/sanitizers: FORCE
	$(if $(SANITIZER_LIB),,$(error Install libclang-rt-19-dev, or set SANITIZER_LIB to ASan's shared library from LLVM 18 or later))
	@mkdir -p $(@D) && echo '$(SANITIZER_LIB)' > $@

# The benchmarks load the extension's own objects, with a probe beside them.
$(BUILD)/bench/probe.so: ext
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(CFLAGS) $(addprefix -isystem ,$(HEADERS)) -std=gnu11 -shared -Wl,-z,now bench/probe.c \
		$(BUILD)/ext/$(ABI)/*.o $(BUILD)/libcore.a $(LIBS) -o $@

$(BUILD)/bench/%: $(BUILD)/obj/bench/%.o $(BUILD)/libcore.a
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

demo:
	@tools/setup build
	@$(MAKE) -s -j2 all
	$(BUILD)/rblens record --quiet -o $(BUILD)/demo.rbl -- $(RUBY) tools/demo.rb
	$(BUILD)/rblens report $(BUILD)/demo.rbl
	$(BUILD)/rblens export $(BUILD)/demo.rbl -o $(BUILD)/demo.svg
	@echo "The flame graph is $(BUILD)/demo.svg; open it in a browser."

check:
	@$(MAKE) -s -j2 all c-tests
	@BUILD=$(BUILD) $(RUBY) tools/check.rb

# RUBIES lists the Rubies to test; the first also runs the suites that need only one. ONLY is a pattern for the suites'
# titles or files.
test:
	@tools/setup test
	@$(MAKE) -s -j2 binary c-tests
	@for ruby in $(or $(RUBIES),$(RUBY)); do $(MAKE) -s ext RUBY=$$ruby || exit; done
	@. tools/env && BUILD=$(BUILD) $(RUBY) tools/test.rb $(or $(RUBIES),$(RUBY))

lint:
	@tools/setup ci
	@tools/lint

verify:
	@tools/setup verify
	@. tools/env && $(RUBY) tools/verify.rb

# BENCHES picks among them, and BENCH_RUBY is one that Vernier supports.
BENCHES ?= install sample own_cost slowdown gvl size stand_in attach native bpf viewer reading page memory heap_walk production server suite agent answers
bench:
	@tools/setup bench
	@. tools/env && ruby=$(or $(BENCH_RUBY),$$RBLENS_TOOLS/rubies/3.4/bin/ruby) && \
	$(MAKE) -s ext && $(MAKE) -s RUBY=$$ruby binary $(BUILD)/bench/probe.so $(BUILD)/bench/million $(BUILD)/bench/busy_server $(BUILD)/bench/bare_pause \
		$(BUILD)/bench/bare_tick && \
	for name in $(BENCHES); do \
		BUILD=$(BUILD) GEM_PATH=$${PEERS:-$$RBLENS_TOOLS/peers}:$$RBLENS_TOOLS/apps:$$RBLENS_TOOLS/datadog OLD_RUBY=$(RUBY) \
		RBSPY=$${RBSPY:-$$RBLENS_TOOLS/tools/rbspy/bin/rbspy} \
		$$ruby bench/$$name.rb || exit; done

install: all
	install -d '$(DESTDIR)$(PREFIX)/bin' '$(DESTDIR)$(PREFIX)/lib/rblens'
	install -m 755 $(BUILD)/rblens '$(DESTDIR)$(PREFIX)/bin/rblens'
	cp -R $(BUILD)/lib/. '$(DESTDIR)$(PREFIX)/lib/rblens'
	for pair in man:man/man1/rblens.1 bash:bash-completion/completions/rblens zsh:zsh/site-functions/_rblens \
		fish:fish/vendor_completions.d/rblens.fish; do file='$(DESTDIR)$(PREFIX)/share/'$${pair#*:}; \
		install -d "$${file%/*}" && $(BUILD)/rblens completions $${pair%%:*} > "$$file" || exit; done

packages:
	@tools/setup packages
	@BUILD='$(BUILD)' MAKE='$(MAKE)' tools/package

arm64:
	@tools/setup arm64
	@. tools/env && $(MAKE) -s -j2 BUILD=$(BUILD)/arm64 CC=aarch64-linux-gnu-gcc STATIC=1 \
		CFLAGS="-O2 -isystem $$RBLENS_TOOLS/arm64/include -L$$RBLENS_TOOLS/arm64/lib" binary c-tests

# For the Ruby of tools/arm64/setup. Under qemu-user it is recorded by this machine's binary, from `host`.
ARM64 = $(BUILD)/debian-arm64
ARM64_PARTS ?= binary ext
ARM64_CFLAGS ?= $(CFLAGS)
arm64-ruby: binary
	@tools/arm64/setup
	@. tools/env && $(MAKE) -s BUILD=$(ARM64) CC=$$RBLENS_ARM64/bin/cc RUBY=$$RBLENS_ARM64/bin/ruby \
		CFLAGS='$(ARM64_CFLAGS) -mbranch-protection=standard' $(ARM64_PARTS)
	@mkdir -p $(ARM64)/host && cp -f $(BUILD)/rblens $(ARM64)/host && ln -sfn ../lib $(ARM64)/host/lib

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
