# frozen_string_literal: true

require_relative "core" unless defined?(RbLens::Session)
require_relative "page_listing"
require_relative "page_markup"
require_relative "rack"

module RbLens
  # A Rack app that lists the kept profiles and shows them in the viewer, to those whom `authorize` allows.
  class Page
    TYPES = { "html" => "text/html; charset=utf-8", "rbl" => "application/octet-stream",
              "txt" => "text/plain; charset=utf-8" }.freeze
    # The app's content security policy would block the viewer's script. The viewer sets a strict one in its <head>.
    HEADERS = { "cache-control" => "no-store", "x-content-type-options" => "nosniff",
                "content-security-policy" => "frame-ancestors 'none'" }.freeze
    POLICY = { "content-security-policy" => "default-src 'none'; style-src 'unsafe-inline'; img-src data:; " \
                                            "base-uri 'none'; form-action 'self'; frame-ancestors 'none'" }.freeze

    # The class itself can be mounted.
    def self.call(env)
      (@shared ||= new).call(env)
    end

    # Without settings of its own it has those of the middleware in front of it, or else those of RbLens.configure.
    def initialize(**settings)
      @own = settings
      @settings = Settings::Overlay.new(settings)
    end

    # A profile of the page itself would push a real one out of the store.
    def call(env)
      WebRequest.current&.profiler&.discard
      status, headers, body = answer(env, settings_for(env))
      [status, headers.merge("content-length" => body.bytesize.to_s), env["REQUEST_METHOD"] == "HEAD" ? [] : [body]]
    end

    private

    def settings_for(env)
      outer = env[Rack::SETTINGS]
      outer ? outer.merge(**@own) : @settings.current
    end

    def answer(env, settings)
      return respond(403, "txt", "Not authorized.\n") unless settings.authorized?(env)
      return respond(405, "txt", "Only GET is served here.\n") unless %w[GET HEAD].include?(env["REQUEST_METHOD"])

      markup = Markup.new(env["SCRIPT_NAME"].to_s)
      route(env["PATH_INFO"].to_s.b.delete_prefix("/"), Listing.parse(env["QUERY_STRING"]), settings.store, markup)
    rescue Error, SystemCallError => e
      own(500, markup.notice("The profiles cannot be read", e.message))
    end

    def route(path, query, store, markup)
      stem, _, type = path.rpartition(".")
      return show_one(store, "#{stem}.rbl", type, markup) unless ["", "profiles"].include?(path) || stem == "merged"

      listing = Listing.new(store&.entries || [], query, grouped: path.empty?)
      return show(store, listing.merged, type, markup, query) if stem == "merged"

      own(200, path.empty? ? markup.groups(listing, findings(store, listing.shown)) : markup.profiles(listing))
    end

    def show_one(store, file, type, markup)
      entry = store&.entry(file)
      show(store, [entry].compact, type, markup, { "kind" => entry&.kind, "name" => entry&.name })
    end

    def respond(status, type, body)
      [status, HEADERS.merge("content-type" => TYPES.fetch(type)), body]
    end

    def own(status, html)
      [status, HEADERS.merge(POLICY, "content-type" => TYPES.fetch("html")), html]
    end

    # `list` is the query to go back to.
    def show(store, entries, type, markup, list)
      profile = store&.read(entries) if TYPES.key?(type)
      return own(404, markup.notice("There is no such profile", "Old ones make room for new.")) unless profile

      body = type == "txt" ? profile.report : profile.export(type)
      respond(200, type, type == "html" ? markup.viewer(body, list) : body)
    rescue Error => e
      raise unless e.instance_of?(Error)

      own(422, markup.notice("This profile cannot be shown", "Its file is damaged, or too large to open here.",
                             file: (entries.first.file if entries.one?)))
    end

    # They are found on native threads, all at once: with each wait, a busy server may keep the GVL for long.
    def findings(store, groups)
      tasks = groups.map { |group| store.read(group.spread)&.then { |profile| start_finding(profile) } }
      tasks.map { |task| task.value.lines(chomp: true) if task&.join(nil) && task.succeeded? }
    ensure
      tasks&.each { |task| task&.cancel }
    end

    def start_finding(profile)
      Native.report(profile.export(:rbl), :finding, false, nil).tap { |task| task.join(0) }
    end
  end
end
