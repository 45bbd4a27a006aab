# frozen_string_literal: true

module RbLens
  # What the page's query chooses of a store's entries: which, in what order, and on which page.
  class Listing
    GROUPS_PER_PAGE = 20
    PROFILES_PER_PAGE = 50

    # How many files, and how many bytes of them, make a merged profile, and a group's finding.
    MERGED = [200, 20_000_000].freeze
    EXAMINED = [5, 200_000].freeze

    # Of one route or job. Its profiles are entries, from the quickest to the slowest.
    Group = Struct.new(:kind, :name, :profiles) do
      def p50
        profiles[(profiles.size - 1) / 2]
      end

      def failed
        profiles.count(&:failed?)
      end

      def newest
        profiles.max_by(&:time)
      end

      # A few entries that are spread evenly over its durations, the slowest first.
      def spread
        usable = Listing.mergeable(profiles)
        count = [usable.size, EXAMINED.first].min
        Listing.first(Array.new(count) { |i| usable[-1 - (i * (usable.size - 1) / [count - 1, 1].max)] }, *EXAMINED)
      end
    end

    # The first of each is the default.
    GROUP_ORDERS = { "total" => ->(group) { group.profiles.sum(&:milliseconds) }, "name" => ->(group) { group.name.b },
                     "count" => ->(group) { group.profiles.size }, "p50" => ->(group) { group.p50.milliseconds },
                     "max" => ->(group) { group.profiles.last.milliseconds }, "failed" => :failed.to_proc,
                     "newest" => ->(group) { group.newest.time } }.freeze
    PROFILE_ORDERS = { "took" => :milliseconds.to_proc, "name" => ->(entry) { entry.name.b }, "began" => :time.to_proc,
                       "status" => ->(entry) { "#{entry.failed? ? 1 : 0}#{entry.status} #{entry.error}".b },
                       "mode" => ->(entry) { entry.mode.to_s }, "reason" => :reason.to_proc,
                       "pid" => :pid.to_proc }.freeze
    RISING = %w[name mode reason pid].freeze # at first
    KEYS = %w[kind name q sort order page].freeze

    class << self
      # The pairs of a query that the page knows. Its values need not be valid UTF-8.
      def parse(query)
        pairs = query.to_s.b.split("&").map { |pair| pair.tr("+", " ").partition("=").values_at(0, 2) }
        pairs.to_h.slice(*KEYS).transform_values do |value|
          value.gsub(/%\h\h/) { |code| code[1, 2].hex.chr }.force_encoding("UTF-8")
        end
      end

      # Those in the commonest mode, since modes cannot be merged.
      def mergeable(entries)
        entries.select(&:mode).group_by { |entry| entry.mode.b[/\w*/] }.values.max_by(&:size) || []
      end

      # At least one, if there is any.
      def first(entries, count, bytes)
        entries.first(count).take_while { |entry| (bytes -= entry.bytes) >= 0 || entry.equal?(entries.first) }
      end
    end

    # `rows` has those of every page.
    attr_reader :query, :entries, :rows, :sort

    # `grouped` makes a row of each route and job, and not of each profile.
    def initialize(all, query, grouped:)
      @query = query
      @grouped = grouped
      @entries = search(all.select { |entry| chosen?(entry) })
      orders = grouped ? GROUP_ORDERS : PROFILE_ORDERS
      @sort = orders.key?(query["sort"]) ? query["sort"] : orders.keys.first
      @rows = sorted(grouped ? groups : @entries.sort_by(&:file), orders.fetch(@sort))
    end

    def rising?(key = sort)
      key == sort && query.key?("order") ? query["order"] == "asc" : RISING.include?(key)
    end

    def pages
      [rows.size.fdiv(per_page).ceil, 1].max
    end

    def page
      query["page"].to_s.b.to_i.clamp(1, pages)
    end

    def shown
      rows[(page - 1) * per_page, per_page]
    end

    # The first rows that can be merged.
    def merged
      Listing.first(Listing.mergeable(rows), *MERGED)
    end

    private

    def per_page
      @grouped ? GROUPS_PER_PAGE : PROFILES_PER_PAGE
    end

    def chosen?(entry)
      query.fetch("kind", entry.kind) == entry.kind && query.fetch("name", entry.name) == entry.name
    end

    # Each word must be somewhere in what a row shows, or be its pid or its file's name.
    def search(entries)
      words = query["q"].to_s.scrub.downcase.split
      return entries if words.empty?

      entries.select do |entry|
        text = text_of(entry)
        words.all? { |word| text.include?(word) || word == entry.pid.to_s || word == entry.file.downcase }
      end
    end

    def text_of(entry)
      [entry.name, entry.mode || "damaged", entry.status, entry.error, entry.id, entry.reason, entry.kind,
       ("failed" if entry.failed?)].join(" ").scrub.downcase
    end

    def groups
      found = @entries.group_by(&:kind).flat_map do |kind, same|
        same.group_by(&:name).map { |name, entries| Group.new(kind, name, entries.sort_by(&:milliseconds)) }
      end
      found.sort_by { |group| [group.name.b, group.kind] }
    end

    # Equal rows keep their order, so that no row is on two pages.
    def sorted(rows, key)
      ordered = rows.group_by(&key).sort_by(&:first).flat_map(&:last)
      rising? ? ordered : ordered.reverse
    end
  end
end
