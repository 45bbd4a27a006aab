# frozen_string_literal: true

# Copies of the target's Ruby, for a test to strip, change or delete.
module RubyCopies
  # Returns a command that runs the target's Ruby from copies of its binary and its library, whose paths it yields.
  def copy_of_ruby
    original = run!(AttachHelper::TARGET, "-e", "print File.readlink('/proc/self/exe')").out
    library = library_of(original)
    bin, lib = FileUtils.mkdir_p([scratch("ruby/bin"), scratch("ruby/lib")])
    FileUtils.cp(original, binary = "#{bin}/ruby")
    FileUtils.cp(library, copy = "#{lib}/#{File.basename(library)}")
    # A relocatable Ruby looks for the rest beside its library.
    (Dir.children(File.dirname(library)) - Dir.children(lib)).each do |name|
      File.symlink(File.expand_path("../#{name}", library), "#{lib}/#{name}")
    end
    yield binary, copy if block_given?
    File.write(command = "#{bin}/run", "#!/bin/sh\nLD_LIBRARY_PATH=#{lib} exec #{binary} \"$@\"\n", perm: 0o755)
    assert_includes run!(command, "--disable-gems", "-e", "print File.read('/proc/self/maps')").out, copy
    command
  end

  # By the name that the binary asks for. ldd would tell, but reads only glibc's programs.
  def library_of(binary)
    maps = run!(AttachHelper::TARGET, "--disable-gems", "-e", "print File.read('/proc/self/maps')").out
    directory = maps[%r{(/\S+)/libruby[^/\s]*$}, 1] or skip "this Ruby has no libruby"
    File.join(directory, File.binread(binary)[/libruby[\w.-]*\.so[\d.]*/])
  end

  def stripped_ruby
    @stripped_ruby ||= copy_of_ruby { |*files| run!("strip", "--strip-all", *files) }
  end
end
