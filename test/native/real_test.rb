# frozen_string_literal: true

require_relative "native_helper"

# Real programs: their stacks reach the root, and their hot C functions have the shares that perf finds in the same run.
class NativeRealTest < RbLensTest
  include NativeHelper

  LOOP = "stop = Time.now + Float(ENV.fetch('SECONDS')); work until Time.now > stop"
  # A sample that another CPU requests is biased towards page faults: see docs/internals/native-frames.md.
  FEW_FAULTS = { "MALLOC_TRIM_THRESHOLD_" => (1 << 31).to_s }.freeze
  NOKOGIRI = <<~RUBY
    require "nokogiri"
    TEXT = "<list>\#{Array.new(5000) { |n| "<item id='\#{n}' kind='a &amp; b'><name>Number \#{n}</name> text</item>" }.join}</list>"
    def work; Nokogiri::XML::SAX::Parser.new.parse(TEXT); 4.times { Nokogiri::XML(TEXT) }; GC.start; end
    #{LOOP}
  RUBY
  ZLIB = <<~RUBY
    require "zlib"
    TEXT = Dir[File.join(RbConfig::CONFIG["rubylibdir"], "*.rb")].sort.map { |path| File.binread(path) }.join
    def work; packed = Zlib::Deflate.deflate(TEXT); 4.times { Zlib::Inflate.inflate(packed) }; end
    #{LOOP}
  RUBY

  def time_limit
    60
  end

  on_each_engine("rdoc_reaches_the_root") do
    recorded = record("--native", "--interval", "1ms", file: File.join(ROOT, "tools/demo.rb"),
                                                       ruby: [*("--yjit" if YJIT)])
    assert_rooted recorded
  end

  on_each_engine("nokogiri_agrees_with_perf") do
    skip "this Ruby has no Nokogiri" unless system(RbConfig.ruby, "-rnokogiri", "-e", "", err: File::NULL)
    assert_agrees NOKOGIRI, 6
  end

  # In-process, a thread without the GVL is sampled only every 4 ms, so as many samples take longer.
  on_each_engine("zlib_agrees_with_perf") do
    assert_agrees ZLIB, engine == "inproc" ? 20 : 4
  end

  private

  def assert_rooted(recorded)
    assert_operator share_of(recorded, "(truncated)"), :<=, 0.01
    native = recorded.report["functions"].select { |row| row["kind"] == "native" }
    timing { assert_operator native.sum { |row| row["self"] }, :>, recorded.report["duration"] / 5 }
  end

  def assert_agrees(code, seconds)
    unless system("perf record -qe cpu-clock -o #{scratch("perf.data")} true", err: File::NULL)
      skip "perf cannot record here"
    end
    recorded = record_under_perf(code, seconds)
    assert_rooted recorded
    assert_shares_agree perf_shares(recorded.out.to_i), leaf_shares(recorded)
  end

  # Nokogiri's time is spread so thinly that naming nothing would be nearly within 3 points, hence the overlap.
  def assert_shares_agree(theirs, ours)
    timing { assert_operator theirs.sum { |name, share| [share, ours.fetch(name, 0)].min }, :>, 20 }
    worst = theirs.map { |name, share| (share - ours.fetch(name, 0)).abs }.max
    File.write(ENV["TRUTH_LOG"], "#{RUBY_VERSION} #{name} #{worst.round(2)}\n", mode: "a") if ENV["TRUTH_LOG"]
    timing do
      assert_operator worst, :<=, 3, "perf found #{theirs.max_by(12, &:last)}, and rblens #{ours.max_by(12, &:last)}"
    end
  end

  # perf follows only the processes that it starts. Like rblens, it is to charge the kernel's time to the function that
  # entered the kernel.
  def record_under_perf(code, seconds)
    File.write(scratch("program.rb"), "puts $$\n#{code}")
    perf = %w[perf record -qN -e cpu-clock -F 1637 -g --user-callchains -o perf.data]
    ours = [RBLENS, "record", "-q", "-o", "out.rbl", "--native", "--mode", "cpu", "--interval", "500us", "--engine",
            engine]
    run = run!(*perf, *ours, "--", RbConfig.ruby, "program.rb", env: FEW_FAULTS.merge("SECONDS" => seconds.to_s))
    Recorded.new(run.out, scratch("out.rbl"), report("out.rbl"))
  end

  # Of the main thread's time, by function, for the libraries of which rblens folds nothing away. A function without a
  # symbol goes by where .eh_frame says that it begins.
  def perf_shares(tid)
    text = run!(*%W[perf script -i perf.data --tid #{tid} -F ip,sym,dso --max-stack 1 --no-inline]).out.scrub
    leaves = text.scan(/^\s*(\h+) (.+) \((\S+)\)$/)
    names = leaves.select { |_, _, path| path.match?(/lib(xml2|z|c)\.so/) }.map do |offset, name, path|
      plain(name == "[unknown]" ? unnamed(path, offset.hex) : name)
    end
    names.tally.transform_values { |count| 100.0 * count / leaves.size }
  end

  def unnamed(path, offset)
    @starts ||= {}
    @starts[path] ||= function_starts(path).sort.reverse
    "#{File.basename(path)}+0x#{@starts[path].bsearch { |start| start <= offset }.to_i.to_s(16)}"
  end

  def function_starts(path)
    run!("readelf", "-wN", "--debug-dump=frames", path).out.scan(/FDE .* pc=(\h+)\./).flatten.map(&:hex)
  end

  # perf and rblens choose differently among a function's aliases.
  def plain(name)
    name.sub(/\A_+/, "").sub(/\.(constprop|isra|part)\..*/, "").sub("memmove", "memcpy")
  end

  def leaf_shares(recorded)
    weights = Hash.new(0)
    stacks(recorded.path, "--thread", "main").each { |stack, weight| weights[plain(stack.last)] += weight }
    sum = weights.values.sum
    weights.transform_values { |weight| 100.0 * weight / sum }
  end
end
