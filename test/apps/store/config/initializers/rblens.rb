# frozen_string_literal: true

case ENV.fetch("STORE_RBLENS", nil)
when "requests"
  require "rblens"
  RbLens.configure(authorize: ->(env) { env["store.user"] == "admin" }, dir: File.expand_path("kept"))
when "continuous"
  require "rblens"
  RbLens.continuous(dir: File.expand_path("ring"))
end
