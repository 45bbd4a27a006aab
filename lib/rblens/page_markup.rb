# frozen_string_literal: true

module RbLens
  # The page's HTML, which has no script. Whatever comes from a profile or a request passes through `escape` or `url`.
  class Markup
    ESCAPES = { "&" => "&amp;", "<" => "&lt;", ">" => "&gt;", '"' => "&quot;", "'" => "&#39;" }.freeze
    HIDDEN = /[\p{Cc}\u200E\u200F\u202A-\u202E\u2066-\u2069]/.freeze
    STYLE = <<~CSS
      :root { color-scheme: light dark; --paper: #fff; --panel: #f5f6f8; --ink: #1c2128; --faint: #59626e;
        --rule: #d9dde3; --accent: #0b62a4; --failed: #b3261e }
      @media (prefers-color-scheme: dark) { :root { --paper: #14171c; --panel: #1e232a; --ink: #e6e9ee;
        --faint: #9ba5b2; --rule: #363d47; --accent: #7cc0f4; --failed: #ff9b8f } }
      body { max-width: 1320px; margin: 0 auto; padding: 12px 16px; background: var(--paper); color: var(--ink);
        font: 15px/1.4 system-ui, sans-serif; overflow-wrap: anywhere }
      h1 { margin: 4px 0; font-size: 21px } p { margin: 8px 0 }
      a { color: var(--accent); text-decoration: none } a:hover, p a { text-decoration: underline }
      small, th, th a, nav { color: var(--faint) } .failed { color: var(--failed); font-weight: 600 }
      form { display: flex; gap: 6px; max-width: 480px; margin: 10px 0 } form input { flex: 1; min-width: 0 }
      input, button { padding: 6px 10px; border: 1px solid var(--rule); border-radius: 5px; background: var(--paper);
        color: inherit; font: inherit; font-size: 16px }
      table { width: 100%; border-collapse: collapse } tbody tr:hover { background: var(--panel) }
      th, td { padding: 6px 8px; border-bottom: 1px solid var(--rule); text-align: left; vertical-align: top }
      th, .number, .short { white-space: nowrap } th[aria-sort] a { color: var(--ink) }
      .number { text-align: right; font-variant-numeric: tabular-nums } .finding small { display: block }
      .name { min-width: 12em } .finding { width: 36% } nav { display: flex; gap: 16px; margin: 10px 0 }
      @media (max-width: 900px) {
        table, thead, tbody { display: block } tr { display: flex; flex-wrap: wrap; gap: 2px 14px; padding: 8px 0;
          border-bottom: 1px solid var(--rule) }
        th, td { padding: 0; border: 0 } th { padding: 4px 0 } th.name { min-width: 0 }
        thead tr::before { content: "Sort by"; padding: 4px 0; color: var(--faint) } td:empty, th.finding { display: none }
        td.name, td.finding { width: 100% } td.name { font-weight: 600 }
        td[data-label]::before { content: attr(data-label) " "; color: var(--faint) } }
    CSS
    BACK_STYLE = "#back { padding: 3px 6px 3px 0; color: var(--accent); white-space: nowrap }"

    # Each column's title, its key for sorting, and its class.
    GROUP_COLUMNS = [["Route or job", "name", "name"], %w[Profiles count number], %w[Failed failed number],
                     %w[Total total number], %w[p50 p50 number], %w[Max max number],
                     ["Newest, UTC", "newest", "short"], ["Chief finding", nil, "finding"]].freeze
    PROFILE_COLUMNS = [%w[Name name name], %w[Took took number], %w[Status status status], %w[Mode mode short],
                       ["Began, UTC", "began", "short"], %w[Reason reason short], %w[Process pid number],
                       [nil, nil, "short"]].freeze
    UNLABELLED = %w[name finding status].freeze # on a phone

    def initialize(base)
      @base = base.b.chomp("/").gsub(%r{[^\w/.~%:@-]}n) { |byte| format("%%%02X", byte.ord) }
    end

    # `findings` has a title and a place for each group that is shown.
    def groups(listing, findings)
      if listing.entries.empty? && listing.query.empty?
        return notice("Profiles", "None has been kept yet. Add ?rblens=1 to a request, or mark a job with " \
                                  "profile: true.", back: false)
      end

      rows = listing.shown.zip(findings).map { |group, finding| group_cells(group, finding, listing.query.slice("q")) }
      all = link(url("profiles", listing.query.slice("q")), count(listing.entries.size, "profile"))
      document("Profiles", <<~HTML)
        <h1>Profiles</h1><p>#{all}, of #{count(listing.rows.size, "route or job", "routes and jobs")}.</p>
        #{table("", listing, GROUP_COLUMNS, rows)}
        <p><small>Only kept profiles count. A row's finding is from up to #{Listing::EXAMINED.first} of them.</small></p>
      HTML
    end

    def profiles(listing)
      title = listing.query.key?("name") ? name(listing.query["name"]) : "All profiles"
      rows = listing.shown.map { |entry| profile_cells(entry) }
      document(title, "#{way_back}<h1>#{title}</h1><p>#{count(listing.rows.size, "profile")}. #{merging(listing)}</p>" \
                      "#{table("profiles", listing, PROFILE_COLUMNS, rows)}")
    end

    # `file` is offered for download.
    def notice(title, text, back: true, file: nil)
      download = %(<p><a href="#{url(file)}" download>Download the file</a></p>) if file
      document(title, "#{way_back if back}<h1>#{title}</h1><p>#{escape(text)}</p>#{download}")
    end

    # Adds a link to the list that `query` chooses. The viewer allows only styles that have its nonce.
    def viewer(html, query)
      back = %(<a id="back" href="#{url("profiles", query)}">&larr; Profiles</a>)
      html.b.sub("<header>") { |tag| %(#{tag}<style nonce="rblens">#{BACK_STYLE}</style>#{back}) }
    end

    private

    def escape(text)
      shown = text.to_s.dup.force_encoding("UTF-8").scrub { |bytes| bytes.b.dump[1..-2] }
      shown.gsub(HIDDEN) { |letter| letter.dump[1..-2] }.gsub(/[&<>"']/, ESCAPES)
    end

    def name(text)
      text.empty? ? "(unnamed)" : escape(text)
    end

    def url(path, query = {})
      pairs = query.map { |key, value| "#{key}=#{value.to_s.b.gsub(/[^\w.~-]/n) { format("%%%02X", _1.ord) }}" }
      "#{@base}/#{path}#{"?" if pairs.any?}#{pairs.join("&amp;")}"
    end

    def link(url, html)
      %(<a href="#{url}">#{html}</a>)
    end

    def open_link(entry, html, type = "html")
      link(url("#{entry.file.chomp(".rbl")}.#{type}"), html)
    end

    def way_back
      link(url(""), "&larr; All routes and jobs")
    end

    def count(number, one, many = "#{one}s")
      "#{number.to_s.gsub(/\B(?=(\d{3})+\z)/, ",")} #{number == 1 ? one : many}".strip
    end

    def duration(milliseconds)
      return milliseconds.zero? ? "&lt;1 ms" : "#{milliseconds} ms" if milliseconds < 1000
      return format("%.2f s", milliseconds / 1000.0) if milliseconds < 59_995

      minutes, seconds = (milliseconds / 1000.0).round.divmod(60)
      minutes < 60 ? "#{minutes} min #{seconds} s" : "#{minutes / 60} h #{minutes % 60} min"
    end

    def began(entry)
      entry.time.sub(/(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d).*/, '\1-\2-\3 \4:\5:\6')
    end

    def document(title, body)
      <<~HTML
        <!doctype html><html lang="en"><meta charset="utf-8">
        <meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
        <title>#{title} - rblens</title><style>#{STYLE}</style>
        #{body}</html>
      HTML
    end

    def failed(html)
      %(<span class="failed">#{html}</span>)
    end

    def group_name(group, query)
      list = url("profiles", query.merge("kind" => group.kind, "name" => group.name))
      "#{link(list, name(group.name))}#{" <small>#{group.kind}</small>" unless group.kind == "request"}"
    end

    def short_place(place)
      escape(place.to_s.scrub.sub(%r{\(/[^()]*/(?=[^/]+/[^/]+\z)}, "("))
    end

    def status(entry)
      return failed("damaged") unless entry.mode

      html = escape([entry.status, entry.error].compact.join(" "))
      entry.failed? ? failed(html) : html
    end

    def group_cells(group, (title, place), query)
      entries = group.profiles
      [group_name(group, query), count(entries.size, "", ""), (failed(group.failed) if group.failed.positive?),
       duration(entries.sum(&:milliseconds)),
       *[group.p50, entries.last].map { |entry| open_link(entry, duration(entry.milliseconds)) },
       open_link(group.newest, began(group.newest)), title && "#{escape(title)} <small>#{short_place(place)}</small>"]
    end

    def profile_cells(entry)
      ["#{open_link(entry, name(entry.name))}#{" <small>#{escape(entry.id)}</small>" if entry.id}",
       duration(entry.milliseconds), status(entry), escape(entry.mode), began(entry), entry.reason, entry.pid,
       %(#{open_link(entry, "report", "txt")}, <a href="#{url(entry.file)}" download>recording</a>)]
    end

    def merging(listing)
      merged = listing.merged
      return if merged.size < 2

      query = listing.query.reject { |key, _| key == "page" }
      which = merged.size == listing.rows.size ? "them" : "the first #{merged.size}"
      which += " in #{escape(merged.first.mode)} mode" if listing.rows.any? { |entry| entry.mode != merged.first.mode }
      "#{link(url("merged.html", query), "Open #{which} merged")}, or as #{link(url("merged.txt", query), "a report")}."
    end

    def table(path, listing, columns, rows)
      return "#{search_form(path, listing.query)}<p>No profile matches.</p>" if rows.empty?

      lines = rows.map { |cells| "<tr>#{columns.zip(cells).map { |column, html| cell(*column, html) }.join}" }
      "#{search_form(path, listing.query)}<table><thead><tr>#{columns.map { heading(path, listing, *_1) }.join}" \
        "</thead><tbody>\n#{lines.join("\n")}</table>#{pager(path, listing)}"
    end

    def cell(title, _key, style, html)
      %(<td class="#{style}"#{%( data-label="#{title[/\w+/]}") if title && !UNLABELLED.include?(style)}>#{html}</td>)
    end

    def heading(path, listing, title, key, style)
      return %(<th class="#{style}">#{title}</th>) unless key

      current = key == listing.sort
      query = listing.query.slice("kind", "name", "q")
                     .merge("sort" => key, "order" => listing.rising?(key) == current ? "desc" : "asc")
      state, arrow = listing.rising? ? ["ascending", " &uarr;"] : ["descending", " &darr;"] if current
      %(<th class="#{style}"#{%( aria-sort="#{state}") if state}>#{link(url(path, query), "#{title}#{arrow}")}</th>)
    end

    def search_form(path, query)
      kept = query.slice("kind", "name", "sort", "order").map do |key, value|
        %(<input type="hidden" name="#{key}" value="#{value.scrub.gsub(/[&<>"']/, ESCAPES)}">)
      end
      <<~HTML
        <form action="#{url(path)}">#{kept.join}<input type="search" name="q" value="#{escape(query["q"])}"
        aria-label="Search" placeholder="Name, status, error or id"><button>Search</button></form>
      HTML
    end

    def pager(path, listing)
      page = listing.page
      return if listing.pages == 1

      links = { "First" => 1, "Previous" => page - 1, "Next" => page + 1, "Last" => listing.pages }.map do |title, to|
        link(url(path, listing.query.merge("page" => to)), title) if to != page && to.between?(1, listing.pages)
      end
      "<nav>#{links.insert(2, "<span>Page #{page} of #{listing.pages}</span>").join}</nav>"
    end
  end
end
