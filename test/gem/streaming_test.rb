# frozen_string_literal: true

require_relative "profiling"

# A request lasts until its body has been sent, and the server sees the body as it was.
class StreamingTest < RbLensTest
  include Profiling

  SERVE = <<~RUBY
    def serve(body, query = "", headers: {}, **settings)
      app = RbLens::Rack.new(->(_) { [200, headers, body] }, dir: "kept", authorize: ->(_) { true }, **settings)
      app.call("REQUEST_METHOD" => "GET", "PATH_INFO" => "/rows", "QUERY_STRING" => query)
    end
  RUBY

  def kept
    Dir.glob("#{scratch("kept")}/*")
  end

  def test_a_body_that_is_slow_to_enumerate_is_kept
    assert_equal %w[row], evaluate(<<~RUBY)
      #{SERVE}
      body = serve(Enumerator.new { |out| alpha(0.2); out << "row" }, keep_if_slower_than: 0.15).last
      beta
      body.enum_for(:each).to_a.tap { body.close }
    RUBY
    assert_equal([%w[alpha]], kept.map { parts(report(_1, "--label", "route=GET /rows")) })
  end

  def test_a_body_that_is_called_on_another_thread_is_in_the_file_that_the_header_names
    name, methods = evaluate(<<~RUBY)
      #{SERVE}
      _, headers, body = serve(->(_stream) { alpha }, "rblens=1")
      Thread.new { body.call(nil) }.join
      [headers["x-rblens-profile"], %i[each call to_ary to_path].select { |method| body.respond_to?(method) }]
    RUBY
    assert_equal [%w[call], %w[alpha]], [methods, parts(report("kept/#{name}", "--label", "route=GET /rows"))]
  end

  def test_a_body_that_fails_or_is_only_closed_ends_its_request
    assert_equal [%w[IOError], true], evaluate(<<~RUBY)
      #{SERVE}
      told = Queue.new
      settings = { one_in: 1, on_profile: ->(_, about) { told << about[:error]&.class } }
      closed = false
      (serve(Enumerator.new { raise IOError }, **settings).last.each { nil }) rescue nil
      serve([].each.tap { _1.define_singleton_method(:close) { closed = true } }, **settings).last.close
      [[told.pop, told.pop].compact, closed]
    RUBY
  end

  def test_arrays_files_and_hijacks_stay_as_they_are
    assert_equal [true] * 4, evaluate(<<~RUBY)
      #{SERVE}
      buffered = Struct.new(:to_ary).new([])
      [[[]], [File.new(__FILE__)], [buffered], [[].each, { "rack.hijack" => proc {} }]].map do |body, headers|
        serve(body, "rblens=1", headers: headers || {}).last.equal?(body)
      end
    RUBY
    assert_equal 4, kept.size
  end
end
