# frozen_string_literal: true

require_relative "servers"

# Database clients behave as without rblens, against real servers: Debian's gems on its Ruby, and the newest on 3.4.
class ClientsTest < RbLensTest
  include Servers

  CLIENTS = File.join(__dir__, "clients.rb")
  EXPECTED = <<~TEXT
    ffi: [0]
    sqlite3: SQLite3::BusyException
    pg exec: [["7"]]
    pg sync_exec: [["7"]]
    hiredis: nil
    hiredis timeout: Errno::EAGAIN
  TEXT
  SETTINGS = [%w[--mode wall --interval 100us], %w[--mode cpu --interval 100us], %w[--native --interval 100us],
              %w[--mode alloc], %w[--mode retained]].freeze

  def test_clients_wait_as_long_and_get_the_same_in_every_mode
    ports = [start_postgres, start_redis[/\d+\z/]]
    { RUBY => {}, Peers::RUBY => app_env }.each do |ruby, env|
      assert_equal EXPECTED, run!(ruby, CLIENTS, *ports, env: env).out
      SETTINGS.each do |options|
        run = rblens!("record", "-q", "-o", "out.rbl", *options, "--", ruby, CLIENTS, *ports, env: env)
        assert_equal EXPECTED, run.out, "#{ruby} #{options.join(" ")}"
        assert_operator report("out.rbl")["samples"]["recorded"], :>, 0
      end
    end
  end
end
