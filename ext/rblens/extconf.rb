# frozen_string_literal: true

# Builds the extension, and the rblens binary beside it, from the same objects.
# RBLENS_CFLAGS adds compiler flags; RBLENS_CC picks the compiler.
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

unless have_header("zlib.h") && have_library("z", "deflate")
  abort "rblens needs zlib's headers. Install zlib1g-dev (Debian, Ubuntu), zlib-devel (Fedora) or zlib-dev (Alpine)."
end
%w[m pthread].each { |library| have_library(library) }
have_library("rt", "timer_create")

ROOT = File.expand_path("../..", __dir__)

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
$libs << " #{linux_libs}"

core = stand_ins("src/{base,profile,format,vm,record,analysis,report,export,push#{",elf,unwind" if linux}}/*.c")
cli = stand_ins("src/{cli,import}/*.c", *("src/{cli/remote,remote,remote/ptrace,remote/bpf}/*.c" if linux))
binding = Dir.glob("*.c", base: __dir__).grep_v(/\Asrc_/).sort
$srcs = core + stand_ins("src/inproc/#{"**/" if linux}*.c") + binding
$INCFLAGS << " -I$(srcdir)/../../src -I$(srcdir)/../.."
# A newer compiler's warning must not fail an install.
$warnflags = ""
$CFLAGS = $CFLAGS.gsub(/-Werror\S*/, "")
$CFLAGS << " -std=gnu11 -D_GNU_SOURCE -O2 -fvisibility=hidden -MMD -MP #{ENV.fetch("RBLENS_CFLAGS", "")}"
# Binding a symbol at its first call is too much work for a signal handler's small stack.
append_ldflags("-Wl,-z,now")
$cleanfiles.push("rblens", "rblens_bpf.h", "rblens_viewer.h", "*.d")

create_makefile("rblens/#{RbLens::Extension::ABI}/rblens")

File.write("Makefile", <<~MAKE, mode: "a")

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
  -include *.d
MAKE
