# frozen_string_literal: true

require_relative "../attach/attach_helper"

# Fails each allocation, write and new thread of the engines, once and from then on: see starve.c. `make verify` has
# every site. Here a seeded choice of STARVE_SITES (default 6) is failed for each way of running.
class EngineFailureTest < RbLensTest
  include AttachHelper

  WORK = <<~RUBY
    def inner; i = 0; i += 1 while i < 100_000; Array.new(300) { |n| n.to_s } end
    def outer; 8.times { inner; sleep 0.001 }; GC.start end
    def work; [thread("other") { outer }, Thread.new { Fiber.new { outer }.resume }].each(&:join); outer end
  RUBY
  # Only starting, stopping and reading may raise.
  LIBRARY = <<~RUBY
    require "rblens"
    def careful; yield; rescue RbLens::Error => e; warn "rblens: \#{e.message}" end
    def labelled; RbLens.label(job: "a") { RbLens.span("b") { work } }; puts "ok" end
  RUBY
  OWN_NAMES = /\A(block .*in )?(Object#(inner|outer|work|thread|careful|labelled|settle|ready)|<main>)\z/.freeze
  # A pending signal may still refer to the record of a thread or its CPU timer, so those are reused and never freed.
  KEPT_FOR_LIFE = /spare_record/.freeze

  def self.library
    @library ||= File.join(BUILD, "test/starve.so").tap do |path|
      FileUtils.mkdir_p(File.dirname(path))
      system("cc", "-D_GNU_SOURCE", "-O2", "-fno-builtin", "-shared", "-fPIC", "#{__dir__}/starve.c", "-o", path,
             exception: true)
    end
  end

  def setup
    skip "it needs glibc 2.35" unless run_command("getconf", "GNU_LIBC_VERSION").out[/ 2\.(\d+)/, 1].to_i >= 35
  end

  { "inproc" => %w[--interval=500us --scheduler=thread --native --mode=alloc --mode=retained --mode=wall,alloc],
    "attach" => %w[--interval=500us --native],
    "bpf" => %w[--interval=500us --mode=syscall] }.each do |engine, options|
    options.each do |option|
      define_method("test_record_#{engine}#{option.gsub(/\W+/, "_")}") do
        needs_bpf if engine == "bpf"
        starve(RBLENS, "record", "-q", "-o", "out.rbl", "--engine", engine, option, "--", TARGET, "--disable-gems",
               program("#{WORK}puts 'begun'; work; puts 'ok'")) { |run| assert_includes ["", "begun\nok\n"], run.out }
      end
    end
  end

  def test_the_library
    starve_library <<~RUBY
      session = careful { RbLens.start(out: "out.rbl") }
      labelled
      careful { RbLens.stop.report } if session
    RUBY
  end

  def test_continuous
    starve_library <<~RUBY
      session = careful { RbLens.continuous(dir: "ring", interval: 0.001) }
      labelled
      careful { session&.stop }
    RUBY
  end

  def test_snapshot
    target = start("def inner; sleep end; def outer; inner end; thread('other') { outer }; settle; ready; sleep")
    starve(RBLENS, "snapshot", "--native", "--pid", target.pid.to_s) do |run|
      assert_match(/Object#inner.*Object#outer/m, run.out) if run.status.success? && run.err.empty?
      assert_empty target.states - %w[R S]
    end
  end

  def test_the_agent
    target = start("#{WORK}fork { ready; loop { outer } }; sleep")
    starve(RBLENS, "agent", "--engine", "attach", "--parent", target.pid.to_s, "--dir", "ring", "--duration",
           "100ms") do
      assert_empty target.states - %w[R S]
    end
  end

  private

  def starve_library(code)
    starve(TARGET, "--disable-gems", "-I#{BUILD}/lib", program(WORK + LIBRARY + code)) do |run|
      assert_equal "ok\n", run.out
    end
  end

  # Returns the run, and the sites of each kind that were logged.
  def attempt(command, env = {})
    FileUtils.rm_rf(%w[log out.rbl ring].map { |name| scratch(name) })
    env = env.merge("LD_PRELOAD" => self.class.library, "STARVE_LOG" => scratch("log"))
    run = run_command("timeout", "-s", "KILL", time_limit.to_s, *command, env: env)
    log = File.readlines(scratch("log")).map(&:split).uniq
    [run, %w[seen struck kept].to_h { |kind| [kind, log.select { |word, _| word == kind }.map(&:last)] }]
  end

  def starve(*command, &check)
    run, clean = attempt(command)
    assert_equal [true, false], [run.status.success?, clean["seen"].empty?], run.err
    sites = clean["seen"].sort.sample(Integer(ENV.fetch("STARVE_SITES", "6")), random: Random.new(1))
    outcomes = sites.product([nil, "1"]).map { |site, lasting| strike(command, site, lasting, clean["kept"], &check) }
    File.write(ENV.fetch("TRUTH_LOG"), "#{name} #{outcomes.count(:struck)}\n", mode: "a") if ENV["TRUTH_LOG"]
    flunk outcomes.grep(String).join("\n") if outcomes.any?(String)
    assert_operator outcomes.count(:struck), :>=, sites.size / 2
  end

  # Which sites a run reaches depends a little on where its samples fall.
  def strike(command, site, lasting, always_kept)
    run, log = attempt(command, "STARVE_SITE" => site, "STARVE_LASTING" => lasting)
    assert_includes [0, 1], run.status.exitstatus, "it crashed or hung"
    assert_match(/\Arblens: ./, run.err) unless run.status.success?
    yield run
    Dir[scratch("{out.rbl,ring/*.rbl}")].each { |path| assert_true_recording(path) }
    assert_empty((log["kept"] - always_kept).map { |kept| place(kept) }.grep_v(KEPT_FOR_LIFE), "it leaked")
    log["struck"].empty? ? :missed : :struck
  rescue Minitest::Assertion => e
    "#{"from " if lasting}#{place(site)}: #{e.message[0, 600]}\n#{run.status} #{run.err[0, 300]}"
  end

  def assert_true_recording(path)
    run = rblens("report", "--json", path)
    refute_match(/corrupt/, run.out + run.err)
    return unless run.status.success?

    rows = JSON.parse(run.out)["functions"].map { |row| row.values_at("name", "file", "kind") }
    assert_empty(rows.reject { |row| well_named?(*row) })
    assert_empty(stacks(path).keys.select do |names|
      callers = names.take(names.index("Object#inner") || 0)
      names.include?("Object#inner") && (callers & %w[Object#outer (truncated)]).empty?
    end)
  end

  def well_named?(name, file, kind)
    return !name.empty? if kind != "ruby" || name.start_with?("(")

    file&.end_with?("/app.rb") ? name.match?(OWN_NAMES) : !(name.empty? || file.nil?)
  end

  def place(site)
    part, *offsets = site.split(":")
    abi = run!(TARGET, "-r#{ROOT}/lib/rblens/extension", "-e", "print RbLens::Extension::ABI").out
    file = part == "command" ? RBLENS : "#{BUILD}/lib/rblens/#{abi}/rblens.so"
    run!("addr2line", "-sfpi", "-e", file, *offsets).out.lines(chomp: true).join(" < ")
  end
end
