# frozen_string_literal: true

# Real database clients that wait in C, most of them holding the GVL. Each prints the result of its wait.
require "ffi"
require "hiredis"
require "pg"
require "sqlite3"

# The C function is called with the GVL held, unless `blocking` is set.
module LibC
  extend FFI::Library

  ffi_lib FFI::Library::LIBC
  attach_function :usleep, [:uint], :int
  attach_function :poll, %i[pointer ulong int], :int
  attach_function :free_usleep, :usleep, [:uint], :int, blocking: true
end

def show(name, least)
  started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  result = begin
    yield
  rescue StandardError => e
    e.class
  end
  early = Process.clock_gettime(Process::CLOCK_MONOTONIC) - started < least
  puts "#{name}: #{result.inspect}#{", early" if early}"
end

postgres_port, redis_port = ARGV.map(&:to_i)

show("ffi", 0.09) { Array.new(10) { [LibC.usleep(3000), LibC.poll(nil, 0, 3), LibC.free_usleep(3000)] }.flatten.uniq }

file = "#{Process.pid}.db"
holder, waiter = Array.new(2) { SQLite3::Database.new(file) }
holder.execute_batch("create table t(a); begin exclusive")
waiter.busy_timeout = 300
show("sqlite3", 0.29) { waiter.execute("insert into t values(1)") }

database = PG.connect(host: "127.0.0.1", port: postgres_port, user: "rblens", dbname: "postgres")
%i[exec sync_exec].each do |call|
  show("pg #{call}", 0.1) { database.public_send(call, "select 7 from pg_sleep(0.1)").values }
end

redis = Hiredis::Connection.new
redis.connect("127.0.0.1", redis_port)
show("hiredis", 0.1) { redis.write(%w[BLPOP nothing 0.1]).then { redis.read } }
redis.timeout = 100_000
show("hiredis timeout", 0.09) { redis.write(%w[BLPOP nothing 5]).then { redis.read } }
