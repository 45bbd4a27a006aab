# frozen_string_literal: true

module RbLens
  # Names a request after its path if it has no known route, with `*` for each segment that may vary or be secret. The
  # number of names is bounded, and so is the memory.
  class PathMask
    VERBS = %w[GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY LINK UNLINK PROPFIND PROPPATCH MKCOL COPY
               MOVE LOCK UNLOCK].freeze
    ANY = "*"
    REST = "/**"

    MAX_NAMES = 200
    MAX_DEPTH = 8
    MAX_FIRST_WORDS = 40 # different words that are shown as a path's first segment
    MAX_WORDS = 16 # and after any one prefix
    MAX_SEGMENT = 32 # bytes

    WORD = /[A-Z]?[a-z]{1,16}(?:[A-Z][a-z]{2,15}){0,2}/.freeze
    FORMAT = /\.(?:json|xml|html?|txt|csv|js|css|ico|png|jpe?g|gif|svg|pdf|rss|atom|php)/.freeze
    PLAIN = /\A(?:[._]?#{WORD}(?:[_-]#{WORD}){0,2}|v\d{1,2}|oauth2)#{FORMAT}?\z/.freeze
    # Hexadecimal, and random letters.
    RANDOM = /(?<![a-z])[a-f]{6,}(?![a-z])|[^aeiouy._-]{6}|q[^ul._-]/i.freeze
    # What follows one of these is masked even if it looks like a word.
    SENSITIVE = /token|secret|passw|reset|invit|confirm|verif|unsubscribe|magic|keys?\z/i.freeze
    ACTIONS = %w[new edit].freeze

    def self.verb(given)
      VERBS.include?(given) ? given : "OTHER"
    end

    def initialize
      @names = {}
      @unmasked = {} # by verb and path, the names that show their whole path
      @words = {} # those that are shown, by the masked path before them
      @closed = {} # the masked paths after which no new word is shown
    end

    def name(verb, path)
      @unmasked[verb]&.[](path) || masked_name(PathMask.verb(verb), path)
    end

    # A request with this name turned out to have this pattern. Its parameters' positions are masked from now on.
    def learn(name, pattern)
      words, parts = [name, pattern].map { |text| text.b.split("/").drop(1) }
      return unless @names.key?(name) && words.size == parts.size

      words.zip(parts).inject("") do |prefix, (word, part)|
        close(prefix, word) if part.start_with?(":", "*", "{")
        "#{prefix}/#{word}"
      end
    end

    private

    def masked_name(verb, path)
      new_words = {}
      masked = mask(path, new_words)
      name = "#{verb} #{masked}"
      return "#{verb} #{REST}" if @names.size >= MAX_NAMES && !@names.key?(name)

      new_words.each { |prefix, word| (@words[prefix] ||= []) << word } unless @names.key?(name)
      known = @names[name] ||= name.freeze
      (@unmasked[verb] ||= {})[masked] = known unless masked.include?(ANY)
      known
    end

    def mask(path, new_words)
      segments = path.b.delete_prefix("/").chomp("/").split("/", MAX_DEPTH + 1)
      parent = ""
      masked = segments.first(MAX_DEPTH).inject("") do |prefix, segment|
        shown = plain?(segment, parent) && allow_word(segment.force_encoding("UTF-8"), prefix, new_words)
        parent = segment
        "#{prefix}/#{shown || ANY}"
      end
      segments.empty? ? "/" : "#{masked}#{REST if segments.size > MAX_DEPTH}"
    end

    def close(prefix, word)
      @closed[prefix] = true
      @unmasked.clear if @words[prefix]&.delete(word)
    end

    def plain?(segment, parent)
      return false unless segment.size <= MAX_SEGMENT && PLAIN.match?(segment) && !RANDOM.match?(segment)

      ACTIONS.include?(segment) || !SENSITIVE.match?(parent)
    end

    # Returns the word, or nil if its position has shown too many others.
    def allow_word(word, prefix, new_words)
      known = @words.fetch(prefix, [])
      return word if known.include?(word)

      new_words[prefix] = word if !@closed[prefix] && known.size < (prefix.empty? ? MAX_FIRST_WORDS : MAX_WORDS)
    end
  end
end
