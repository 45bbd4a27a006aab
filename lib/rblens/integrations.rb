# frozen_string_literal: true

require_relative "boot_probes"
require_relative "client_hooks"
require_relative "method_hook"
require_relative "notifications"
require_relative "server_hooks"
require_relative "suite_probes"

module RbLens
  # Hooks each known library, now or as its class body ends. It loads none of them, and triggers no autoload.
  module Integrations
    HOOKS = {
      "Puma::Configuration::ConfigMiddleware" => ServerHooks::Puma,
      "Puma::Server" => ServerHooks::PumaError,
      "Rack::ShowExceptions" => ServerHooks::RackError,
      "Protocol::Rack::Adapter::Generic" => ServerHooks::Falcon,
      "Rails::Engine" => ServerHooks::App,
      "Sinatra::Wrapper" => ServerHooks::App,
      "Grape::API::Instance" => ServerHooks::App,
      "ActionDispatch::Routing::RouteSet" => ServerHooks::RailsRoutes,
      "ActionController::Metal" => ServerHooks::RailsAction,
      "ActionController::Live" => ServerHooks::RailsLive,
      "Sinatra::Base" => ServerHooks::SinatraRoute,
      "Grape::Endpoint" => ServerHooks::GrapeRoute,
      "Sidekiq::Processor" => ServerHooks::SidekiqJob,
      "ActiveJob::Execution" => ServerHooks::ActiveJob,
      "ActiveSupport::Notifications" => Notifications,
      "Net::HTTP" => ClientHooks::NetHttp,
      "RedisClient::BasicMiddleware" => ClientHooks::RedisClient,
      "Redis::Client" => ClientHooks::Redis4,
      "ConnectionPool::TimedStack" => ClientHooks::ConnectionPool,
      "ActiveRecord::ConnectionAdapters::ConnectionPool::Queue" => ClientHooks::RecordPool,
      "ActiveRecord::Associations::Association" => ClientHooks::Association,
      "ActiveRecord::Associations::HasManyAssociation" => ClientHooks::AssociationCount
    }.freeze
    NAME = Module.instance_method(:name) # A class may override it.

    @pending = HOOKS.dup
    @trace = nil

    class << self
      # The event changes only the instructions of class bodies. Enabling it makes YJIT discard its code once.
      # `probes` is for a profile of a whole process, and is given once.
      def install(probes: false)
        @pending.update(BootProbes::ALL, SuiteProbes::ALL) if probes
        @trace ||= TracePoint.new(:end) { |event| hook(NAME.bind_call(event.self), event.self) }.tap(&:enable)
        hook_loaded
      end

      # Hooks only what is there now, which leaves YJIT's code alone.
      def hook_loaded
        @pending.dup.each_key { |name| hook(name, loaded(name)) }
      end

      private

      # The module of this name, or nil.
      def loaded(name)
        name.split("::").inject(Object) do |outer, part|
          break unless outer.const_defined?(part, false) && !outer.autoload?(part, false)

          outer.const_get(part, false).tap { |inner| return nil unless inner.is_a?(Module) }
        end
      end

      # A class may be opened several times before it has the methods.
      def hook(name, owner)
        hook = owner && @pending.delete(name)
        return unless hook

        Thread.handle_interrupt(Object => :never) do
          @pending[name] = hook if Session.safely { put_in(owner, hook) } == false
        end
      end

      def put_in(owner, hook)
        return hook.install(owner) if hook.is_a?(Probe)

        hook == Notifications ? hook.subscribe(owner) : MethodHook.install(owner, hook)
      end
    end
  end
end
