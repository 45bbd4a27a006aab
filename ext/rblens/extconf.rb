# frozen_string_literal: true

# Builds the extension, and the rblens binary beside it, from the same objects.
# RBLENS_CFLAGS adds compiler flags; RBLENS_CC picks the compiler. RBLENS_CORE names an archive of the core that is
# already built, so that only the code that includes ruby.h is compiled.
require "etc"
require "rbconfig"
require_relative "../../lib/rblens/extension"

abort "rblens profiles CRuby, and this is #{RUBY_ENGINE}." unless RUBY_ENGINE == "ruby"

# A relocatable Ruby may name a compiler that only its builder had.
configured = RbConfig::CONFIG.fetch("CC").split.first
directories = ENV.fetch("PATH", "").split(File::PATH_SEPARATOR)
found = directories.any? { |directory| File.executable?(File.expand_path(configured, directory)) }
compiler = ENV.fetch("RBLENS_CC") { "cc" unless found }
if compiler
  tools = { "CC" => compiler, "CPP" => "#{compiler} -E" }
  [RbConfig::CONFIG, RbConfig::MAKEFILE_CONFIG].each { |config| config.update(tools) }
end

require "mkmf"

# For the same reason ruby.h may want a C23 header that this compiler lacks.
if compiler && !system("echo '#include <stdckdint.h>' | #{compiler} -E -", %i[out err] => File::NULL)
  macros = %w[add sub mul].map { |name| "#define ckd_#{name}(out, a, b) __builtin_#{name}_overflow(a, b, out)\n" }
  File.write("stdckdint.h", macros.join)
  $INCFLAGS << " -I."
end

unless have_library("z", "deflate", "zlib.h")
  abort "rblens needs zlib's headers. Install zlib1g-dev (Debian, Ubuntu), zlib-devel (Fedora) or zlib-dev (Alpine)."
end

ROOT = File.expand_path("../..", __dir__)
CORE = ENV.fetch("RBLENS_CORE", nil)

# A container can see many more processors than it has the memory to use.
JOBS = [Etc.nprocessors, 8].min

# mkmf keeps all objects in one directory, so each source gets a uniquely named stub there that includes it.
def stand_ins(*patterns)
  Dir.glob(patterns, base: ROOT).sort.map do |source|
    name = source.tr("/", "_")
    text = "#include \"#{source}\"\n"
    File.write(name, text) unless File.exist?(name) && File.read(name) == text
    name
  end
end

def objects(sources)
  sources.map { |source| source.sub(/\.c\z/, ".o") }
end

# For C++ and Rust names. Either library is linked statically, and its symbols are not exported.
def demangler
  iberty = try_link("#include <libiberty/demangle.h>\nint main(void) { return rust_demangle_callback(0, 0, 0, 0); }",
                    "-shared -fPIC -l:libiberty.a")
  return %w[-DRBL_LIBIBERTY -l:libiberty.a] if iberty

  try_link("int main(void) { return 0; }", "-l:libsupc++.a") ? %w[-DRBL_LIBSUPCXX -l:libsupc++.a] : []
end

linux = RUBY_PLATFORM.include?("linux") && !ENV.fetch("RBLENS_CFLAGS", "").include?("-DRBL_PORTABLE")
demangling, demangling_library = demangler if linux
linux_libs = "#{demangling_library} -Wl,--exclude-libs,ALL -ldl -lrt" if linux
$defs << demangling if demangling
$libs << " -lm -lpthread #{linux_libs}"
# Binding a symbol at its first call is too much work for a signal handler's small stack.
append_ldflags(RUBY_PLATFORM.include?("darwin") ? "-Wl,-bind_at_load" : "-Wl,-z,now")

# The archive's demangler was chosen for a binary, and may not link into a shared library.
parts = "base,profile,format,vm,record,analysis,report,export,push#{",elf,unwind" if linux}"
core = CORE ? stand_ins(*("src/elf/demangle.c" if linux)) : stand_ins("src/{#{parts}}/*.c")
binding = Dir.glob("*.c", base: __dir__).grep_v(/\Asrc_/).sort
$srcs = stand_ins("src/inproc/#{"**/" if linux}*.c") + binding + core
$LOCAL_LIBS << " #{CORE.quote}" if CORE
$INCFLAGS << " -I$(srcdir)/../../src -I$(srcdir)/../.."
# A newer compiler's warning must not fail an install.
$warnflags = ""
$CFLAGS = $CFLAGS.gsub(/-Werror\S*/, "")
$CFLAGS << " -std=gnu11 -D_GNU_SOURCE $(OPTIMIZE) -g0 -pipe -fvisibility=hidden -MMD -MP"
$CFLAGS << " #{ENV.fetch("RBLENS_CFLAGS", "")}"
$cleanfiles.push("rblens", "rblens_bpf.h", "rblens_viewer.h", "*.d")

create_makefile("rblens/#{RbLens::Extension::ABI}/rblens")

# RubyGems runs make without -j, and macOS's make takes no -j from a makefile. So make is run again.
File.write("Makefile", <<~MAKE, mode: "a")

  OPTIMIZE = -O2
  .DEFAULT_GOAL = parallel
  parallel:
  \t$(Q) $(MAKE) $(if $(filter -j% --jobserver%,$(MAKEFLAGS)),,-j#{JOBS}) all
  $(TARGET_SO): #{CORE&.gsub(" ", "\\ ")}
  -include *.d
MAKE
exit if CORE

cli = stand_ins("src/{cli,import}/*.c", *("src/{cli/remote,remote,remote/ptrace,remote/bpf}/*.c" if linux))
# Sampling and decoding spend their time elsewhere, and these compile a quarter faster at -O1.
cold = objects(core + cli).grep(/\Asrc_(analysis|cli|elf|export|import|push|report)_/)

File.write("Makefile", <<~MAKE, mode: "a")
  #{cold.join(" ")}: OPTIMIZE = -O1
  all: rblens
  rblens: #{objects(core + cli).join(" ")}
  \t$(ECHO) linking rblens
  \t$(Q) $(CC) -o $@ #{objects(core + cli).join(" ")} $(LIBPATH) $(ldflags) -lz -lm -lpthread #{linux_libs}
  #{objects(cli).grep(/src_remote_bpf_/).join(" ")}: rblens_bpf.h
  rblens_bpf.h:
  \t$(Q) sh $(srcdir)/../../src/remote/bpf/embed_program.sh $(CC) > $@.new && mv $@.new $@
  src_export_html_page.o: rblens_viewer.h
  rblens_viewer.h: #{Dir.glob("src/viewer/*", base: ROOT).sort.map { |path| "$(srcdir)/../../#{path}" }.join(" ")}
  \t$(Q) sh $(srcdir)/../../src/viewer/embed.sh > $@.new && mv $@.new $@
  install: install-binary
  install-binary: rblens
  \t$(Q) $(MAKEDIRS) $(RUBYARCHDIR)
  \t$(INSTALL_PROG) rblens $(RUBYARCHDIR)
MAKE
