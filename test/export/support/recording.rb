# frozen_string_literal: true

# Describes one process's recording for test/c/export/make_recording.c, so that a test can have names, depths and
# timings that no real run would repeat.
class Recording
  MODES = %i[wall cpu alloc retained syscall].freeze
  STATES = %i[running native waiting idle gc].freeze
  KINDS = %i[ruby cfunc native gc syscall].freeze
  MS = 1_000_000

  Frame = Struct.new(:name, :file, :first_line, :kind, :line)

  def initialize(mode: :wall, pid: 100, command: "ruby shop.rb")
    @mode = mode
    @lines = []
    @ids = { "k" => {}, "l" => {} }
    @thread = 0
    @pid = pid
    add "p", pid, MODES.index(mode), command
  end

  def ruby(name, file = "/app/shop.rb", first_line = 1, line = first_line + 1)
    Frame.new(name, file, first_line, :ruby, line)
  end

  def builtin(name, kind = :cfunc)
    Frame.new(name, "", 0, kind, 0)
  end

  # Begins a thread, to which the next samples belong. The first is the main thread.
  def thread(name, focus: false, ractor: 1, tid: @pid + @thread)
    @now = 0
    add "t", @thread += 1, tid, ractor, focus ? 1 : 0, name
  end

  # A stretch of `millis`. Its CPU time is a part of that, and it allocates one object in each millisecond.
  def sample(millis, frames, state: :running, fiber: 0, labels: {})
    length = (millis * MS).round
    cpu = %i[idle waiting].include?(state) ? 0 : length * 9 / 10
    stack = frames.reduce(0) do |parent, frame|
      intern("k", parent, frame.name, frame.file, frame.first_line, KINDS.index(frame.kind), frame.line)
    end
    set = labels.reduce(0) { |rest, (key, value)| intern("l", rest, key.to_s, value) }
    objects = @mode == :alloc && cpu.positive? ? millis.ceil : 0
    add "s", @thread, @now, length, stack, STATES.index(state), fiber, set, cpu, objects, objects * 40, 0
    @now += length
  end

  def pause(millis)
    @now += millis * MS
  end

  def span(name)
    start = @now
    yield
    add "e", @thread, start, @now - start, name
  end

  def to_s
    @lines.join
  end

  private

  def intern(letter, *fields)
    @ids[letter][fields] ||= begin
      add letter, *fields
      @ids[letter].size + 1
    end
  end

  def add(letter, *fields)
    @lines << "#{letter} #{fields.map { |field| field.is_a?(String) ? "x#{field.unpack1("H*")}" : field }.join(" ")}\n"
  end
end
