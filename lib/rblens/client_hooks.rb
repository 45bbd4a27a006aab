# frozen_string_literal: true

module RbLens
  # Spans for calls to other servers, and for waits for a connection. They have a host and a verb, and never a path, a
  # key or a value. MethodHook puts these methods into the clients' classes.
  module ClientHooks
    VERB = /\A[A-Za-z][A-Za-z._-]{0,31}\z/.freeze
    WAIT_FOR_WORK = /\Aredis: (?:B[LRZ]|XREAD)/.freeze
    CONNECTED = :__rblens_connected # fiber-local: the id of the Net::HTTP that connected last, and when
    CONNECT_GAP = 0.01 # seconds after connecting within which a request's span includes the connect
    CLASS = Kernel.instance_method(:class) # A connection may be a proxy.

    class << self
      # A test may stub Process.clock_gettime.
      def now
        Native.now
      end

      def verb(word)
        word = word.to_s if word.is_a?(Symbol)
        word.is_a?(String) && word.ascii_only? && VERB.match?(word) ? word.upcase : "OTHER"
      end

      # The block gives the name, and perhaps labels. It runs in an ensure clause, so it must not raise.
      def mark(started)
        return unless Native.active?

        finished = now
        Native.count_objects(false)
        name, labels = yield
        Native.mark(name, started, finished, labels) if name
      rescue NameError, TypeError, ArgumentError, EncodingError # but not a timeout of the program's
        nil
      ensure
        Native.count_objects(true)
      end

      # A worker's wait for its next job gets no span.
      def redis(command, host)
        name = "redis: #{verb(command)} #{host || "localhost"}"
        name if Native.current_request || !WAIT_FOR_WORK.match?(name)
      end

      # Asking a sentinel's configuration for its host could make a connection.
      def redis_host(config)
        config.instance_variable_get(:@host) || config.instance_variable_get(:@name)
      end

      # Rails 8 renamed the owner of a pool.
      def record_pool(pool)
        owner = pool.respond_to?(:connection_descriptor) ? pool.connection_descriptor : pool.connection_class
        ["pool: #{owner.name}", { size: pool.size }]
      end

      def loading(association)
        return yield unless Native.active?

        begin
          Thread.current[Notifications::ASSOCIATION] = association
          yield
        ensure
          Thread.current[Notifications::ASSOCIATION] = nil
        end
      end
    end

    # A call's span includes a connect that came just before it.
    module NetHttp
      def connect
        started = ClientHooks.now
        connected = __rblens_connect
        Thread.current[CONNECTED] = [__id__, started, ClientHooks.now] if Native.active?
        connected
      end

      def transport_request(request, &block)
        started = ClientHooks.now
        id, from, to = Thread.current[CONNECTED]
        Thread.current[CONNECTED] = nil if id
        started = from if id && id == __id__ && started - to < CONNECT_GAP
        __rblens_transport_request(request, &block)
      ensure
        ClientHooks.mark(started) { "http: #{ClientHooks.verb(request.method)} #{address}" }
      end
    end

    # The gem redis-client, which Sidekiq and redis 5 use.
    module RedisClient
      def call(command, config, &block)
        started = ClientHooks.now
        __rblens_call(command, config, &block)
      ensure
        ClientHooks.mark(started) { ClientHooks.redis(command[0], ClientHooks.redis_host(config)) }
      end

      def call_pipelined(commands, config, &block)
        started = ClientHooks.now
        __rblens_call_pipelined(commands, config, &block)
      ensure
        ClientHooks.mark(started) { ClientHooks.redis("PIPELINE", ClientHooks.redis_host(config)) }
      end
    end

    # The class of this name in redis 5 has neither method.
    module Redis4
      def call(command, &block)
        started = ClientHooks.now
        __rblens_call(command, &block)
      ensure
        ClientHooks.mark(started) { ClientHooks.redis(command[0], host) }
      end

      def call_pipelined(pipeline)
        started = ClientHooks.now
        __rblens_call_pipelined(pipeline)
      ensure
        ClientHooks.mark(started) { ClientHooks.redis("PIPELINE", host) }
      end
    end

    # The gem connection_pool. A pool has no name, so it is named after its connections' class. A pool of size 0 is
    # skipped: Sidekiq uses one only to sleep.
    module ConnectionPool
      def pop(*arguments)
        started = ClientHooks.now if Native.active? && empty? && max.positive?
        connection = __rblens_pop(*arguments)
      ensure
        if started
          ClientHooks.mark(started) do
            ["pool: #{(CLASS.bind_call(connection).name if connection) || "ConnectionPool"}", { size: max }]
          end
        end
      end
      ruby2_keywords :pop
    end

    # ActiveRecord calls this only when no connection is free. The queue's lock is its pool.
    module RecordPool
      def wait_poll(timeout)
        started = ClientHooks.now
        __rblens_wait_poll(timeout)
      ensure
        ClientHooks.mark(started) { ClientHooks.record_pool(@lock) }
      end
    end

    # Tells Notifications which association a query loads.
    module Association
      def find_target(*arguments)
        ClientHooks.loading(self) { __rblens_find_target(*arguments) }
      end
      ruby2_keywords :find_target
    end

    # The same for `order.items.size`.
    module AssociationCount
      def count_records
        ClientHooks.loading(self) { __rblens_count_records }
      end
    end
  end
end
