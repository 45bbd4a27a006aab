# frozen_string_literal: true

require_relative "notifications"
require_relative "tracepoint_probe"

module RbLens
  # Labels and spans for the files, groups and examples of RSpec and Minitest, and for FactoryBot's factories. A suite
  # may stub any clock and the file system, so these use neither.
  module SuiteProbes
    MAX_DESCRIPTION = 400 # bytes; the location must still fit in a label
    PLAIN_STRATEGIES = %i[create build].freeze
    ROOT = begin
      File.join(Dir.pwd, "").b.freeze
    rescue SystemCallError
      ""
    end
    OWN_FRAMES = File.join(Extension::LIB, "rblens/").b.freeze

    @factories = {} # by strategy and name: the labels, and the name of the span
    @class_files = {}.compare_by_identity # by the Minitest class that runs: the file of its latest test

    class << self
      def rspec_group(event, _outer)
        about = event.self.metadata
        return if about.key?(:parent_example_group)

        group(about[:description], about[:rerun_file_path] || about[:file_path])
      end

      def rspec_example(event, _outer)
        about = event.self.metadata
        example(about[:full_description], about[:location])
      end

      # A parallel class only queues its tests here.
      def minitest_class(event, _outer)
        tests = event.self
        return if (tests.respond_to?(:run_order) ? tests.run_order : tests.test_order) == :parallel

        @class_files[tests] = nil
        Native.open_labels({})
      end

      def leave_minitest_class(scope, event)
        file = @class_files.delete(event.self)
        return unless file

        labels = { file: file, group: event.self.name }
        labels.each { |key, value| scope.mark("#{key}: #{value}", labels, false) }
      ensure
        scope.close
      end

      # In a parallel run each test has the spans of its class and its file.
      def minitest_test(event, _outer)
        tests = Probe::CLASS.bind_call(event.self)
        name = event.self.name
        path, line = tests.instance_method(name).source_location
        file = relative(path)
        serial = @class_files.key?(tests) && (@class_files[tests] = file)
        state = example("#{tests.name}##{name}", "#{file}:#{line}", { file: file, group: tests.name })
        serial ? state : state.push("group: #{tests.name}", "file: #{file}")
      end

      # Other strategies pass one to their associations as an argument, which is slow to read.
      def factory(event, outer)
        passed = outer && !PLAIN_STRATEGIES.include?(outer[2])
        strategy = passed ? Probe.argument(event) : Probe::IVAR.bind_call(event.self, :@strategy)
        name = Probe::IVAR.bind_call(event.self, :@name)
        labels, span = (@factories[strategy] ||= {})[name] ||= describe_factory(name, strategy)
        [Native.open_labels(labels), span, strategy, outer.nil?]
      end

      # Only a direct call has its stack.
      def leave_factory((scope, span, _strategy, direct), _event)
        scope.mark(span, nil, direct)
      ensure
        scope.close
      end

      def leave((scope, labels, *spans), _event)
        spans.each { |name| scope.mark(name, labels, false) }
      ensure
        scope.close
      end

      # The hooks for requests and clients are in the backtraces that a suite prints.
      def hide_own_frames(_state, event)
        lines = event.return_value
        return unless lines.is_a?(Array) && !lines.frozen?

        lines.reject! { |line| line.is_a?(String) && line.b.start_with?(OWN_FRAMES) }
      end

      private

      def relative(path)
        path.to_s.b.delete_prefix(ROOT).delete_prefix("./")
      end

      # `create` is the usual strategy, and the only one that is not named. It may be a class.
      def describe_factory(name, strategy)
        word = strategy.to_s[/\w+\z/].to_s.downcase
        name = word == "create" ? name.to_s.dup.freeze : "#{name} (#{word})"
        [{ factory: name }, "factory: #{name}"]
      end

      def group(name, path)
        file = relative(path)
        [Native.open_labels({ file: file, group: name }), nil, "group: #{name}", "file: #{file}"]
      end

      def example(description, location, labels = {})
        Notifications.only_in_requests = true
        location = relative(location)
        labels[:example] = name = "#{description.to_s.b.byteslice(0, MAX_DESCRIPTION).strip} (#{location})"
        [Native.open_labels(labels), { location: location }, "example: #{name}"]
      end
    end

    ALL = {
      "RSpec::Core::ExampleGroup" =>
        Probe.new(:run, singleton: true, enter: method(:rspec_group), leave: method(:leave)),
      "RSpec::Core::Example" => Probe.new(:run, enter: method(:rspec_example), leave: method(:leave)),
      "RSpec::Core::BacktraceFormatter" => Probe.new(:format_backtrace, leave: method(:hide_own_frames)),
      "Minitest::Runnable" =>
        Probe.new(:run_suite, :run, singleton: true, enter: method(:minitest_class),
                                    leave: method(:leave_minitest_class)),
      "Minitest::Test" => Probe.new(:run, enter: method(:minitest_test), leave: method(:leave)),
      "Minitest" => Probe.new(:filter_backtrace, singleton: true, leave: method(:hide_own_frames)),
      "FactoryBot::FactoryRunner" => Probe.new(:run, enter: method(:factory), leave: method(:leave_factory))
    }.freeze
  end
end
