# frozen_string_literal: true

module RbLens
  # Takes the values out of a statement, so that its repeats are equal.
  module SqlMask
    # Dialects disagree on where a literal ends, so a statement is kept only up to where its first literal may begin. In
    # MySQL that includes a word in double quotes, which therefore passes only where it must be a name.
    QUOTED_NAME = /"\w+"\."\w+"|"\w+"\.|\b(?:FROM|JOIN|INTO|UPDATE|SET|AS)\s+"\w+"/i.freeze
    SAFE = %r{\A(?>#{QUOTED_NAME}|\$\d+|-(?!-)|/(?!\*)|[^'"$\#/-])*}.freeze
    # Query logs may put a comment first. With no other * in it, it ends at the same place in every dialect.
    LEADING_COMMENT = %r{\A\s*/\*(?![!M])[^*]*(?<!/)\*/}.freeze
    NUMBER = /(?:(?<=[(,=<>]|[,=<>] )-)?(?<![\w$])\d[\w.]*/.freeze
    # An IN list's length varies, and so do the numbers of the parameters after it.
    LIST = /\b(IN ?\()(?:\?|\$\d+)(?:, ?(?:\?|\$\d+))*+(?:, ?)?/i.freeze
    MAX_READ = 4000 # bytes
    MAX_KEPT = 1000
    CUT = " ..." # ends a statement that had a quoted value, or was too long

    def self.without_values(statement)
      sql = statement.byteslice(0, MAX_READ).scrub
      sql = sql.sub(LEADING_COMMENT, "") if sql.include?("/*")
      safe = sql[SAFE]
      kept = safe.split.join(" ").gsub(NUMBER, "?")
      kept = kept.gsub(/\$\d+/, "?") if kept.gsub!(LIST, '\1?')
      whole = safe.size == sql.size && statement.bytesize <= MAX_READ && kept.bytesize <= MAX_KEPT
      whole ? kept : "#{kept.byteslice(0, MAX_KEPT).scrub("")}#{CUT}"
    end
  end
end
