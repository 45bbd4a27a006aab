# frozen_string_literal: true

require "json"
require "stringio"
require "zlib"

# What Pyroscope's /ingest does with a pprof under its default limits, by its source. `burst` can be lowered.
class PyroscopeRules
  MAX_SIZE = 4 << 20
  MAX_SAMPLES = 16_000
  SAMPLE = 2 # pprof's fields
  TIME = 9

  attr_accessor :burst

  def self.error(status, message)
    [status, { body: "#{JSON.generate(code: "unknown", message: message)}\n" }]
  end

  def self.varint(input)
    (0..).each_with_object([0]) do |index, sum|
      byte = input.readbyte
      sum[0] |= (byte & 0x7F) << (7 * index)
      return sum[0] if byte < 0x80
    end
  end

  # The values of each top-level field.
  def self.fields(bytes)
    input = StringIO.new(bytes)
    Hash.new { |hash, key| hash[key] = [] }.tap do |found|
      until input.eof?
        key, value = Array.new(2) { varint(input) }
        found[key >> 3] << (key & 7 == 2 ? input.read(value) : value)
      end
    end
  end

  def self.milliseconds(request)
    fields(Zlib.gunzip(request.body))[TIME].first / 1_000_000
  end

  def initialize
    @burst = 2 << 20
    @seen = {}
  end

  # An error, or nil. A second profile of a series in one millisecond gets no error, and is dropped.
  def call(request)
    plain = Zlib.gunzip(request.body)
    return self.class.error(422, "invalid_argument: decompressed size exceeds maximum") if plain.size > MAX_SIZE
    return self.class.error(429, "resource_exhausted: push rate limit (4.0 MiB) exceeded") if plain.size > burst
    if self.class.fields(plain)[SAMPLE].size > MAX_SAMPLES
      return self.class.error(422, "invalid_argument: the profile exceeds the samples count limit")
    end

    first = @seen[[request.query["name"], self.class.milliseconds(request)]] ||= request
    request.dropped = !first.equal?(request)
    nil
  end
end
