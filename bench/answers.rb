# frozen_string_literal: true

# Real speed fixes in published gems: whether a finding and a diff name the culprit, and when `diff --fail-above` trips.
# ANSWERS picks sets or cases, as in ANSWERS=shared,open. bench/answers/README.md has the rules.
require "etc"
require_relative "bench"

# Runs the program in ARGV under stackprof, and writes the names of its three hottest rows to the file in ROWS.
UNDER_STACKPROF = <<~RUBY
  require "stackprof"
  frames = StackProf.run(mode: :wall, interval: 1000) { load ARGV.shift }.fetch(:frames).values
  File.write(ENV.fetch("ROWS"), frames.max_by(3) { |frame| frame[:samples] }.map { |frame| frame[:name] }.join("\\n"))
RUBY

# One folder of bench/answers: a driver, two versions of a gem, and the code that the fix changed.
class Case
  SETS = %w[shared open held-out].freeze

  attr_reader :name

  def initialize(directory)
    @name = File.basename(directory)
    @driver = File.join(directory, "run.rb")
    @about = JSON.parse(File.read(File.join(directory, "case.json")))
    @culprit = @about.fetch("culprit")
    @gems = File.join(ENV.fetch("RBLENS_TOOLS"), "answers", @name)
  end

  def set
    return "shared" if @about["shared"]

    @about["held_out"] ? "held-out" : "open"
  end

  # Each case has a directory of its own, so that it loads just the versions that it names.
  def install
    wanted = [*%w[slow fixed].map { |side| "#{@about["gem"]}:#{@about[side]}" }, *@about["also_loaded"]]
    missing = wanted.select { |gem| Dir.glob("specifications/#{gem.tr(":", "-")}{,-*}.gemspec", base: @gems).none? }
    return if missing.empty?

    # --force, since some old gems declare that they need an old Ruby.
    system({ "PATH" => "#{ENV.fetch("PATH")}:#{ENV.fetch("RBLENS_TOOLS")}/bin" },
           RbConfig.ruby, File.join(RbConfig::CONFIG["bindir"], "gem"), "install", "-N", "--force",
           "--ignore-dependencies", "--install-dir", @gems, *missing, out: File::NULL, exception: true)
  end

  def record(side, path)
    run(side, {}, Bench::BINARY, "record", "--quiet", "-o", path, "--", RbConfig.ruby, @driver)
  end

  def stackprof_rows(path)
    library = Gem.loaded_specs.fetch("stackprof").full_require_paths.join(":")
    run("slow", { "ROWS" => path }, RbConfig.ruby, "-I", library, "-e", UNDER_STACKPROF, @driver)
    File.read(path)
  end

  def named_in?(text, c_methods: false)
    methods = @culprit["methods"].reject { |method| !c_methods && c_method?(method) }
    methods.any? { |method| text.match?(/(?<![\w:#.])#{Regexp.escape(method)}(?![\w?!=])/) } ||
      text.scan(%r{([\w./+-]+):(\d+)}).any? { |path, line| culprit_line?(path, line.to_i) }
  end

  private

  def run(side, env, *command)
    env = env.merge("GEM_PATH" => @gems, "VERSION" => @about.fetch(side))
    output = IO.popen(env, command, err: %i[child out], &:read)
    abort "#{name} failed with its #{side} version:\n#{output}" unless Process.last_status.success?
  end

  # Only Ruby's own classes are loaded here, and only they have C methods among the labels.
  def c_method?(label)
    owner, method = label.split("#")
    method && Object.const_get(owner).instance_method(method).source_location.nil?
  rescue NameError
    false
  end

  # A report may shorten a path. The lines are those of the slow version.
  def culprit_line?(path, line)
    "/#{@gems}/gems/#{@about["gem"]}-#{@about["slow"]}/#{@culprit["file"]}".end_with?("/#{path}") &&
      line.between?(*@culprit["lines"])
  end
end

# Each is a pair of recordings for the gate, and whether it should trip on them.
PAIRS = {
  "fixed to slow" => [true, [%w[fixed-1 slow-1]]],
  "slow to fixed" => [false, [%w[slow-1 fixed-1]]],
  "unchanged" => [false, [%w[slow-1 slow-2], %w[fixed-1 fixed-2]]],
  "fixed to slow, busy" => [true, [%w[fixed-1 slow-busy]]],
  "slow to fixed, busy" => [false, [%w[slow-1 fixed-busy]]],
  "unchanged, busy" => [false, [%w[slow-1 slow-busy], %w[fixed-1 fixed-busy]]]
}.freeze
TRIPPED = 3

# One for each core, or the case would have a core to itself.
def beside_busy_processes
  pids = Array.new(Etc.nprocessors) do
    spawn(RbConfig.ruby, "--disable-gems", "-e", "(1_000_000.times {}) while Process.ppid == #{Process.pid}")
  end
  yield
ensure
  pids&.each { |pid| Process.kill(:KILL, pid) && Process.wait(pid) }
end

def rblens_json(*arguments)
  output = IO.popen([Bench::BINARY, *arguments, "--json"], err: File::NULL, &:read)
  status = Process.last_status.exitstatus
  abort "rblens #{arguments.join(" ")} failed" unless [0, TRIPPED].include?(status)
  JSON.parse(output).merge("tripped" => status == TRIPPED)
end

def first_change(diff)
  change = diff.fetch("changes", []).first || {}
  "#{change["function"]} #{change["file"]}:#{change["line"]}, called by #{change["caller"]}"
end

def answers_of(one, diffs)
  finding = rblens_json("report", "slow-1.rbl").fetch("findings").dig(0, "text").to_s
  rows = one.stackprof_rows(File.expand_path("rows"))
  { "first finding" => one.named_in?(finding),
    "stackprof's top three" => one.named_in?(rows),
    "the same, counting C methods" => one.named_in?(rows, c_methods: true),
    "first change, fixed to slow" => one.named_in?(first_change(diffs["fixed to slow"].first)),
    "first change, slow to fixed" => one.named_in?(first_change(diffs["slow to fixed"].first)) }
end

def measure(one)
  sides = %w[slow fixed]
  [1, 2].product(sides) { |run, side| one.record(side, "#{side}-#{run}.rbl") }
  beside_busy_processes { sides.each { |side| one.record(side, "#{side}-busy.rbl") } }
  diffs = PAIRS.transform_values do |_, pairs|
    pairs.map { |before, after| rblens_json("diff", "#{before}.rbl", "#{after}.rbl", "--fail-above", "5%") }
  end
  { name: one.name, set: one.set, answers: answers_of(one, diffs),
    gates: diffs.transform_values { |list| list.map { |diff| diff.slice("tripped", "verdict") } } }
end

def gate_cell(diffs)
  unsure = diffs.count { |diff| diff["verdict"] == "unsure" }
  "#{diffs.count { |diff| diff["tripped"] }} of #{diffs.size}#{"; #{unsure} unsure" if unsure.positive?}"
end

def misses(result)
  gates = result[:gates].reject { |pair, diffs| diffs.all? { |diff| diff["tripped"] == PAIRS[pair].first } }
  result[:answers].reject { |_, found| found }.keys.grep(/^first/) + gates.keys.map { |pair| "gate, #{pair}" }
end

cases = Dir.glob("#{__dir__}/answers/*/case.json").sort.map { |path| Case.new(File.dirname(path)) }
chosen = ENV.fetch("ANSWERS", Case::SETS.join(",")).split(",")
unknown = chosen - Case::SETS - cases.map(&:name)
abort "ANSWERS has #{unknown.first}. Choose from #{Case::SETS.join(", ")} and bench/answers/*." if unknown.any?
abort "stackprof is the peer here." unless Bench.peers.include?("stackprof")

cases.select! { |one| chosen.include?(one.set) || chosen.include?(one.name) }
cases.each(&:install)
results = cases.map { |one| Dir.mktmpdir { |directory| Dir.chdir(directory) { measure(one) } } }
sets = results.group_by { |result| result[:set] }.sort_by { |set, _| Case::SETS.index(set) }

columns = results.first[:answers].keys
Bench.table("answers: the cases whose culprit is named", ["cases", *columns],
            sets.map do |set, rows|
              [set, *columns.map { |column| "#{rows.count { |row| row[:answers][column] }} of #{rows.size}" }]
            end)
Bench.table("answers: the pairs on which diff --fail-above 5% trips", ["cases", *PAIRS.keys],
            sets.map do |set, rows|
              [set, *PAIRS.keys.map { |pair| gate_cell(rows.flat_map { |row| row[:gates][pair] }) }]
            end)
missed = results.filter_map { |row| [row[:name], row[:set], misses(row).join("; ")] if misses(row).any? }
Bench.table("answers: what rblens missed", %w[case set missed], missed) if missed.any?
