# frozen_string_literal: true

require_relative "core" unless defined?(RbLens::Session)

module RbLens
  # A Rack app that lists the kept profiles and shows each in the viewer, to those whom `authorize` allows.
  class Page
    MAX_ROWS = 500
    TYPES = { "html" => "text/html; charset=utf-8", "rbl" => "application/octet-stream",
              "txt" => "text/plain; charset=utf-8" }.freeze
    ESCAPES = { "&" => "&amp;", "<" => "&lt;", ">" => "&gt;", '"' => "&quot;", "'" => "&#39;" }.freeze
    STYLE = ":root{color-scheme:light dark;font:15px system-ui}td,th{padding:.3em .8em;text-align:left}"
    # The app's content security policy would block the viewer's script. The viewer sets a strict one in its <head>.
    HEADERS = { "cache-control" => "no-store", "x-content-type-options" => "nosniff",
                "content-security-policy" => "frame-ancestors 'none'" }.freeze

    # The class itself can be mounted.
    def self.call(env)
      (@shared ||= new).call(env)
    end

    # Without settings of its own it has those of the middleware in front of it, or else those of RbLens.configure.
    def initialize(**settings)
      @own = settings
      @settings = Settings::Overlay.new(settings)
    end

    def call(env)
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

      path = env["PATH_INFO"].to_s.b.delete_prefix("/")
      path.empty? ? respond(200, "html", index(settings.store, env["SCRIPT_NAME"].to_s)) : show(settings.store, path)
    rescue Error, SystemCallError => e
      respond(500, "txt", "#{e.message}\n")
    end

    def respond(status, type, body)
      [status, HEADERS.merge("content-type" => TYPES.fetch(type)), body]
    end

    def show(store, path)
      stem, _, type = path.rpartition(".")
      profile = store&.read("#{stem}.rbl") if TYPES.key?(type)
      return respond(404, "txt", "There is no such profile. Old ones make room for new.\n") unless profile

      respond(200, type, type == "txt" ? profile.report : profile.export(type))
    end

    def index(store, base)
      entries = store&.entries || []
      <<~HTML
        <!doctype html><html lang="en"><meta charset="utf-8"><title>rblens</title><style>#{STYLE}</style>
        <h1>Profiles</h1><p>#{count(entries)}</p>
        <table><tr><th>Name<th>Kind<th>Took<th>Began, UTC<th>Reason<th>Process<th>Also as</tr>
        #{entries.first(MAX_ROWS).map { |entry| row(entry, base) }.join("\n")}
        </table>
      HTML
    end

    def count(entries)
      return "None has been kept yet. Add ?rblens=1 to a request, or mark a job with profile: true." if entries.empty?

      entries.size > MAX_ROWS ? "The newest #{MAX_ROWS} of #{entries.size}." : "#{entries.size}, the newest first."
    end

    # An entry's parts have only letters and digits. The base comes from the request.
    def row(entry, base)
      link = "#{base.dup.force_encoding("UTF-8").scrub.gsub(/[&<>"']/, ESCAPES).chomp("/")}/#{entry.name.chomp(".rbl")}"
      began = entry.time.sub(/(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d).*/, '\1-\2-\3 \4:\5:\6')
      %(<tr><td><a href="#{link}.html">#{entry.title.empty? ? "(unnamed)" : entry.title}</a><td>#{entry.kind}) +
        %(<td>#{entry.milliseconds} ms<td>#{began}<td>#{entry.reason}<td>#{entry.pid}) +
        %(<td><a href="#{link}.txt">report</a>, <a href="#{link}.rbl" download>recording</a></tr>)
    end
  end
end
