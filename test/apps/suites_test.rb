# frozen_string_literal: true

require_relative "servers"

# FactoryBot under parallel_tests, and a Rails boot with Zeitwerk and i18n. matrix/blog_test.rb has the large cases.
class SuitesTest < RbLensTest
  include Servers

  SPEC = <<~RUBY
    require "factory_bot"
    require "net/http"
    Row = Struct.new(:user, :post) { def save! = sleep(0.002) }
    FactoryBot.define do
      factory(:user, class: Row)
      factory(:post, class: Row) { user }
      factory(:comment, class: Row) { user; post }
    end
    RSpec.describe __FILE__ do
      20.times { it("comments") { FactoryBot.create(:comment) } }
      it("builds") { FactoryBot.build(:post) }
      it("calls") { Net::HTTP.get(URI("http://127.0.0.1:\#{serve}/")) }
      def serve
        server = TCPServer.new("127.0.0.1", 0)
        Thread.new { server.accept.then { |client| client.gets("\\r\\n\\r\\n") && client.write("HTTP/1.1 204 OK\\r\\n\\r\\n") } }
        server.addr[1]
      end
    end
  RUBY
  APP = <<~RUBY
    require "rails"
    I18n.load_path << File.expand_path("gems/words-1.0/en.rb")
    class Site < Rails::Application
      config.root = __dir__
      config.eager_load = true
      config.logger = Logger.new(nil)
      initializer("site.warm") { sleep 0.2 }
    end
    Site.initialize!
    I18n.t("hello")
  RUBY

  def write(files)
    files.each do |name, source|
      FileUtils.mkdir_p(File.dirname(scratch(name)))
      File.write(scratch(name), source)
    end
  end

  def test_factories_are_counted_across_parallel_workers
    write("spec/a_spec.rb" => SPEC, "spec/b_spec.rb" => SPEC)
    env = app_env(**peer_env("suites"), "no_proxy" => "127.0.0.1")
    bin = File.join(TOOLS, "suites/bin")
    rblens!("record", "-o", "a.rbl", "--", Peers::RUBY, "#{bin}/parallel_rspec", "-n", "2", "spec",
            env: env.merge("PARALLEL_TESTS_EXECUTABLE" => "#{Peers::RUBY} #{bin}/rspec"))
    json = report("a.rbl")
    assert_equal({ "comment" => [40, 40, 120], "post" => [40, 0, 0], "user" => [80, 0, 0], "post (build)" => [2, 2, 2],
                   "user (build)" => [2, 0, 0] },
                 json.dig("tests", "factories").to_h { [_1["name"], _1.values_at("count", "direct", "cascade")] })
    assert(report("a.rbl", "--by", "source_file")["groups"].any? { |row| row["name"].include?("rspec-core") })
    assert_equal 80, counts("factory", "a.rbl").fetch("user")
    assert_equal({ "spec/a_spec.rb" => 1, "spec/b_spec.rb" => 1 }, counts("file", "a.rbl"))
    assert_equal([["http: GET 127.0.0.1", 1, 12]] * 2,
                 json.dig("tests", "waits").select { _1["count"] }.map { _1.values_at("name", "count", "line") })
    assert_match(/comment  a cascade: each call makes 3 more \(2 user, 1 post\)/, rblens!("report", "a.rbl").out)
  end

  def test_a_rails_boot_names_initializers_eager_loads_and_locale_files
    write("site.rb" => APP, "config/initializers/slow.rb" => "sleep 0.3", "app/models/cart.rb" => "sleep 0.1; Cart = 1",
          "gems/words-1.0/en.rb" => "sleep 0.15; { en: { hello: 'Hello' } }")
    rblens!("record", "-o", "a.rbl", "--", Peers::RUBY, "site.rb", env: app_env("SECRET_KEY_BASE" => "0"))
    boot = report("a.rbl").fetch("boot")
    rows = boot.values_at("initializers", "files", "gems").flatten.to_h { _1.values_at("name", "total") }
    { "config/initializers/slow.rb" => 0.3, "site.warm" => 0.2, "app/models/cart.rb" => 0.1, "words" => 0.15 }
      .each { |name, time| rows.fetch(name).then { |found| timing { assert_in_delta time, found, 0.04, name } } }
  end
end
